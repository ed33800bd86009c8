"""The triples format: a sparse count matrix as (word, document, count) lines, with label files."""
