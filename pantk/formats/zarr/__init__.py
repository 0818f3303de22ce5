"""Native pantk stores, bare zarr arrays and OME-Zarr."""
