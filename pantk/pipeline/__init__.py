"""The four steps of every evaluation: open, align, measure and build; and streaming batches."""
