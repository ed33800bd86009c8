"""Input formats: planning the partitions of some files, and reading their rows."""
