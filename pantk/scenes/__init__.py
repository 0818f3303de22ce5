"""Selection and reading of the label map regions that are drawn."""
