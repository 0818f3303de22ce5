"""Conversion between label maps and xarray Datasets."""
