"""The data model of label maps, in NumPy arrays: no xarray, dask or file formats."""
