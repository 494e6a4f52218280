"""Rows in Dask collections. Dask is optional, so this folder is imported only for those."""
