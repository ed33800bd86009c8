"""Hyperparameter search: sampling, trials and objectives."""
