"""The CuPy backend: fused CUDA kernels, compiled at run time for the loss and the shape."""

from .backend import load

__all__ = ["load"]
