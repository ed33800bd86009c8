"""Changing a saved model: file changes, removal, merging and history."""
