"""Execution on Dask. Besides `api` and `estimators`, only this package imports Dask."""
