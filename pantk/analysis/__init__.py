"""Error causes, breakdowns, uncertainty and comparison, all from the tables."""
