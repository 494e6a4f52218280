"""Arrays that behave like CuPy's: they neither become NumPy arrays nor mix with them silently."""

import operator
from types import SimpleNamespace

import numpy as np

DLPACK_CUDA = 2


def on_device(function, reads=True):
    """A NumPy function for arrays on one emulated GPU, and scalars. A view `reads` no entries."""

    def apply(*arguments, **options):
        arrays = []

        def unwrap(value):
            if isinstance(value, list | tuple):
                return type(value)(map(unwrap, value))
            if isinstance(value, np.ndarray):
                raise TypeError("a host array cannot be used with arrays on a GPU")
            if isinstance(value, Array):
                if reads and not value.memory.flags.aligned:
                    raise RuntimeError("misaligned address")
                arrays.append(value)
                return value.memory
            return value

        with np.errstate(all="ignore"):  # a GPU raises no warnings
            result = function(*unwrap(arguments), **options)
        if len({array.device_index for array in arrays}) != 1:
            raise ValueError("the arrays must be on one GPU")
        return Array(np.asarray(result), arrays[0].device_index, arrays[0].log)

    return apply


def _reflected(function):
    return on_device(lambda right, left: function(left, right))


class Array:
    __array_ufunc__ = None

    def __init__(self, memory, device_index, log):
        self.memory, self.device_index, self.log = memory, device_index, log
        self.shape, self.dtype, self.strides = memory.shape, memory.dtype, memory.strides
        self.size, self.ndim, self.nbytes = memory.size, memory.ndim, memory.nbytes

    @property
    def data(self):
        return SimpleNamespace(ptr=self.memory.__array_interface__["data"][0])

    def __len__(self):
        return len(self.memory)

    def __array__(self, *arguments, **options):
        raise TypeError("an array on a GPU does not become a NumPy array implicitly: use .get()")

    def __dlpack_device__(self):
        return DLPACK_CUDA, self.device_index

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def get(self):
        self.log.append(("download", self.nbytes))
        return self.memory.copy()

    def set(self, host):
        if not isinstance(host, np.ndarray) or (host.dtype, host.shape) != (self.dtype, self.shape):
            raise TypeError("set needs a NumPy array of the same type and shape")
        self.log.append(("upload", self.nbytes))
        self.memory[...] = host

    def __getitem__(self, index):
        if isinstance(index, slice):
            return Array(self.memory[index], self.device_index, self.log)
        return on_device(operator.getitem, reads=False)(self, index)

    T = property(on_device(np.transpose, reads=False))
    view, reshape = (on_device(each, reads=False) for each in (np.ndarray.view, np.ndarray.reshape))
    astype = on_device(np.ndarray.astype)
    all, max, sum = on_device(np.all), on_device(np.max), on_device(np.sum)
    __add__, __radd__ = on_device(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = on_device(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = on_device(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = on_device(operator.truediv), _reflected(operator.truediv)
    __lt__, __le__ = on_device(operator.lt), on_device(operator.le)
    __gt__, __ge__ = on_device(operator.gt), on_device(operator.ge)
    __eq__, __ne__ = on_device(operator.eq), on_device(operator.ne)
    __neg__, __abs__ = on_device(operator.neg), on_device(operator.abs)
    __iadd__, __matmul__ = on_device(operator.iadd), on_device(operator.matmul)
