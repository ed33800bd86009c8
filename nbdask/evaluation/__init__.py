"""From scores to decisions and metrics: splits, calibration and thresholds."""
