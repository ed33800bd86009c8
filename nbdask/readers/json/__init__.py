"""JSON Lines, and JSON documents that hold a table."""
