"""The classification algorithms, their base classes and their registry."""
