"""Replacing an output directory atomically: locks, staging and commit."""
