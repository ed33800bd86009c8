"""Rendering of job summaries for a terminal, a notebook or an HTML report."""
