"""Kernels for a dense matrix."""
