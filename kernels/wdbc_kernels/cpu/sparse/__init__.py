"""Kernels for a CSR matrix."""
