"""Compiled loops over NumPy arrays. No module here imports the rest of pantk.

A run list is `starts` (one longer than `values`, ending with the pixel count) and `values`,
both int64. Hot loops cast indices to unsigned, which skips numba's check for negative indices.
"""
