"""Benchmarks: nbdask and its peers, side by side, as whole processes."""
