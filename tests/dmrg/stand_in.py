"""A stand-in for CuPy on a machine with no GPU: NumPy's arithmetic, with CuPy's refusals.

Its arrays do not turn into NumPy's unasked, and do not mix with them.
"""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

OPERATORS = ["add", "sub", "mul", "truediv", "pow", "matmul"]
SPECIAL = [f"__{side}{name}__" for name in OPERATORS for side in ("", "r", "i")]
SPECIAL += ["__getitem__", "__setitem__", "__neg__"]
ATTRIBUTES = [
    "T",
    "astype",
    "conj",
    "diagonal",
    "dtype",
    "min",
    "real",
    "reshape",
    "shape",
    "size",
    "sum",
    "transpose",
]


def unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("an array of the host among those of the device")
    if isinstance(value, list | tuple):
        return type(value)(map(unwrapped, value))
    return value.get() if isinstance(value, DeviceArray) else value


def wrapped(value):
    if isinstance(value, tuple) and not all(isinstance(one, int) for one in value):
        return tuple(map(wrapped, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def lifted(function):
    return lambda *arguments, **options: wrapped(function(*unwrapped(arguments), **options))


class DeviceArray:
    __module__ = "cupy"
    __array_ufunc__ = None

    def __init__(self, array):
        self._array = array

    def get(self):
        return self._array

    def __array__(self, *_, **__):
        raise TypeError("an array of the device was used on the host")

    def __len__(self):
        return len(self._array)

    def __float__(self):
        return float(self._array)

    def __ge__(self, other):
        return bool(self._array >= other)

    def __getattr__(self, name):
        if name not in ATTRIBUTES:
            raise AttributeError(name)
        value = getattr(self._array, name)
        return lifted(value) if callable(value) else wrapped(value)


for special in SPECIAL:
    setattr(DeviceArray, special, lifted(getattr(np.ndarray, special)))


def module():
    def of(library, names):
        return {name: lifted(getattr(library, name)) for name in names.split()}

    def asarray(array, dtype=None):
        return DeviceArray(
            np.array(array.get() if isinstance(array, DeviceArray) else array, dtype)
        )

    return SimpleNamespace(
        **of(np, "concatenate empty eye stack vdot zeros"),
        asarray=asarray,
        linalg=SimpleNamespace(**of(np.linalg, "cholesky eigh inv norm")),
        cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: 1)),
        get_default_memory_pool=lambda: SimpleNamespace(free_all_blocks=lambda: None),
    )


def install(monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setitem(sys.modules, "cupy", module())
    monkeypatch.setitem(sys.modules, "cupyx", SimpleNamespace(errstate=lambda **_: nullcontext()))
