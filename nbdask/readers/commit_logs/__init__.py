"""Tables whose commit log says which files are data."""
