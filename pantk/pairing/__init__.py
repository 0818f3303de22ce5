"""Which images, categories and pixels of the truth and the prediction correspond."""
