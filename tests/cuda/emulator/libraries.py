"""Stand-ins for CuPy's calls to cuBLAS and cuSOLVER, as of CuPy 14.2.

They refuse what CuPy or the library would, and also what those would silently get wrong: a matrix
that runs past its array, or whose type is not the one named.
"""

import ctypes
from contextlib import suppress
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

    def matrices(pointer, dtype, count, apart, rows, columns, pitch, turned=0):
        array, (rows, columns) = pointer.array, (columns, rows) if turned else (rows, columns)
        assert array.device_index == gpu.current_device(), "an array is on another GPU"
        assert array.dtype == dtype, f"{array.dtype} is passed as {np.dtype(dtype)}"
        assert pointer % array.itemsize == 0, "misaligned address"
        if pitch < rows or turned not in (0, 1):
            raise RuntimeError("CUBLAS_STATUS_INVALID_VALUE")
        strides = np.array([apart, 1, pitch]) * array.itemsize
        view = as_strided(array.memory, (count, rows, columns), strides)
        assert byte_bounds(view)[1] <= byte_bounds(array.memory)[1], "it runs past its array"
        return view.mT if turned else view

    def gemmStridedBatchedEx(
        handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB,
        beta, C, Ctype, ldc, strideC, batchCount, computeType, algo,
    ):  # fmt: skip
        sizes = m, n, k, lda, ldb, ldc, batchCount
        if not all(type(each) is int and 0 < each < 2**31 for each in sizes):
            raise OverflowError("sizes must be positive, and fit an int")
        assert handle == gpu.cuda.get_cublas_handle(), "the handle is another GPU's"
        kind, dtype = _ARITHMETIC[computeType]
        if (Atype, Btype, Ctype, algo) != (kind, kind, kind, -1):
            raise RuntimeError("CUBLAS_STATUS_NOT_SUPPORTED")
        a = matrices(A, dtype, batchCount, strideA, m, k, lda, transa)
        b = matrices(B, dtype, batchCount, strideB, k, n, ldb, transb)
        c = matrices(C, dtype, batchCount, strideC, m, n, ldc)
        assert not any(np.may_share_memory(c, each) for each in (a, b))
        scalar = ctypes.POINTER(np.ctypeslib.as_ctypes_type(dtype))
        alpha, beta = (ctypes.cast(at, scalar)[0] for at in (alpha, beta))
        gpu.note_read(a), gpu.note_read(b)
        if tf32 := computeType == 77 and gpu.major >= 8:
            a, b = as_tf32(a), as_tf32(b)
        gpu.log.append(("operation", "TF32 product" if tf32 else f"{c.dtype} product"))
        with np.errstate(all="ignore"):
            c[...] = alpha * (a @ b) + (beta * c if beta else 0)

    def gemmEx(
        handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc,
        computeType, algo,
    ):  # fmt: skip
        gemmStridedBatchedEx(
            handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B, Btype, ldb, 0,
            beta, C, Ctype, ldc, 0, 1, computeType, algo,
        )  # fmt: skip

    return SimpleNamespace(gemmEx=gemmEx, gemmStridedBatchedEx=gemmStridedBatchedEx, **CONSTANTS)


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


def _never_raising(function):
    """CuPy does not wait to hear of a failure, whose result is then rubbish, and may be finite."""

    def call(matrices, *vectors):
        results = np.array(vectors[0] if vectors else np.tril(matrices) + 1)
        for at in np.ndindex(matrices.shape[:-2]):
            with suppress(np.linalg.LinAlgError):
                results[at] = function(matrices[at], *vectors)
        return results

    call.__name__ = function.__name__
    return call


LINALG = SimpleNamespace(
    **{name: _by_cusolver(getattr(np.linalg, name)) for name in ("eigh", "qr")},
    **{
        name: _by_cusolver(_never_raising(getattr(np.linalg, name)))
        for name in ("cholesky", "inv", "solve")
    },
)
