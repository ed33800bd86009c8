"""Feature extraction, counts by feature and class, feature selection and weighting. No I/O."""
