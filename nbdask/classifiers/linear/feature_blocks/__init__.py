"""The groups of columns of the linear model's design matrix.

To add a group, subclass `FeatureBlock` or `DenseBlock` and list the class in `registry.py`.
"""
