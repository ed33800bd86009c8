"""Parquet files and their footers."""
