"""Transformations of label maps."""
