"""The Python API. The package `nbdask` exports its public names."""
