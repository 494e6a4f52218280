"""Stand-ins for CuPy's calls to cuBLAS and cuSOLVER, as of CuPy 14.2.

They refuse what CuPy or the library would, and also what those would silently get wrong: a matrix
that runs past its array, or whose type is not the one named.
"""

import ctypes
from types import SimpleNamespace

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from .arrays import Array, on_device

DATA_TYPES = {"CUDA_R_32F": 0, "CUDA_R_64F": 1}
CONSTANTS = {
    "CUBLAS_OP_N": 0,
    "CUBLAS_OP_T": 1,
    "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_64F": 70,
    "CUBLAS_COMPUTE_32F_FAST_TF32": 77,
    "CUBLAS_GEMM_DEFAULT": -1,
}
_ARITHMETIC = {68: (0, np.float32), 77: (0, np.float32), 70: (1, np.float64)}


def as_tf32(values):
    """To 10 bits after the point, with ties away from 0, as PTX's cvt.rna.tf32 rounds."""
    rounded = ((values.view(np.uint32) + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(
        np.float32
    )
    return np.where(np.isnan(values), values, rounded)


def cublas(gpu):
    """`cupy.cuda.cublas`. Its matrices are column-major."""

    def matrix(pointer, dtype, rows, columns, pitch):
        array = pointer.array
        assert array.device_index == gpu.current_device(), "an array is on another GPU"
        assert array.dtype == dtype, f"{array.dtype} is passed as {np.dtype(dtype)}"
        assert pointer % array.itemsize == 0, "misaligned address"
        if pitch < max(rows, 1):
            raise RuntimeError("CUBLAS_STATUS_INVALID_VALUE")
        view = as_strided(array.memory, (rows, columns), (array.itemsize, pitch * array.itemsize))
        assert byte_bounds(view)[1] <= byte_bounds(array.memory)[1], "it runs past its array"
        return view

    def gemmEx(
        handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc,
        computeType, algo,
    ):  # fmt: skip
        if not all(type(each) is int and 0 < each < 2**31 for each in (m, n, k, lda, ldb, ldc)):
            raise OverflowError("sizes must be positive, and fit an int")
        assert handle == gpu.cuda.get_cublas_handle(), "the handle is another GPU's"
        kind, dtype = _ARITHMETIC[computeType]
        if (Atype, Btype, Ctype, algo) != (kind, kind, kind, -1) or {transa, transb} - {0, 1}:
            raise RuntimeError("CUBLAS_STATUS_NOT_SUPPORTED")
        a = matrix(A, dtype, k, m, lda).T if transa else matrix(A, dtype, m, k, lda)
        b = matrix(B, dtype, n, k, ldb).T if transb else matrix(B, dtype, k, n, ldb)
        c, scalar = matrix(C, dtype, m, n, ldc), np.ctypeslib.as_ctypes_type(dtype)
        assert not any(np.may_share_memory(c, each) for each in (a, b))
        alpha, beta = (ctypes.cast(at, ctypes.POINTER(scalar))[0] for at in (alpha, beta))
        gpu.note_read(a), gpu.note_read(b)
        if tf32 := computeType == 77 and gpu.major >= 8:
            a, b = as_tf32(a), as_tf32(b)
        gpu.log.append(("operation", "TF32 product" if tf32 else f"{c.dtype} product"))
        with np.errstate(all="ignore"):
            c[...] = alpha * (a @ b) + (beta * c if beta else 0)

    return SimpleNamespace(gemmEx=gemmEx, **CONSTANTS)


def syrk(trans, a, out, alpha, beta):
    """Only the upper triangle is written. CuPy would copy matrices in any other layout."""
    assert (trans, a.flags.f_contiguous, out.flags.f_contiguous) == ("N", True, True)
    assert (out.shape, out.dtype, a.ndim) == ((len(a),) * 2, a.dtype, 2)
    assert a.dtype in (np.float32, np.float64)
    out[...] = beta * out + alpha * on_device(np.triu)(a @ a.T)


def _by_cusolver(function):
    def call(matrix, *arguments, **options):
        if not isinstance(matrix, Array) or matrix.ndim < 2:
            raise np.linalg.LinAlgError("a matrix on the GPU is needed")
        if matrix.dtype not in (np.float32, np.float64):
            raise TypeError(f"{matrix.dtype} is unsupported in linalg")
        return on_device(function)(matrix, *arguments, **options)

    return call


LINALG = SimpleNamespace(qr=_by_cusolver(np.linalg.qr))
