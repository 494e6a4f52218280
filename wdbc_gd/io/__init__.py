"""Files in and out: from bytes to a table of cells or to batches, and back."""
