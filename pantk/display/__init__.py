"""Renders precomputed scores as text, HTML and plots."""
