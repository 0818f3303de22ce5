"""The pixel pass, which builds overlap tables from truth and prediction."""
