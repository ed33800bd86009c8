"""Archives, and tables that are converted to scratch files before they are read."""
