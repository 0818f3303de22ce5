"""Running a function over tiles of label maps, on dask."""
