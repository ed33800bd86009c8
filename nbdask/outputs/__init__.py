"""The directories of predictions and of filtered records."""
