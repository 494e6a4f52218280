"""Kernels for numbers, category codes and sparse columns together."""
