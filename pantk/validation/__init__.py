"""Checks of the labels, and of what the readers assumed about them."""
