"""What `train`, `evaluate` and `predict` do between reading a file and printing."""
