"""The routines on triangular matrices that take a third of a long fill's time.

SciPy's Python wrappers stop every other thread while these run. So they are called through the
pointers that SciPy publishes for Cython, which give the same numbers. Each matrix is in single
precision and in Fortran's order, is overwritten, and has its lower triangle used.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from gapfarm.models.stationfill.context import Singles


def cholesky(matrix: Singles) -> Singles:
    """L, where L·Lᵀ is the matrix. The upper triangle is left as it was."""
    return _checked("spotrf", matrix, "L")


def inverse_from_cholesky(factor: Singles) -> Singles:
    """The lower triangle of (L·Lᵀ)⁻¹."""
    return _checked("spotri", factor, "L")


def solve_from_cholesky(factor: Singles, vector: Singles) -> Singles:
    """(L·Lᵀ)⁻¹ times the vector. Neither is overwritten."""
    size, solved = len(vector), vector.copy()
    assert factor.shape == (size, size)
    _call("spotrs", "L", size, 1, factor, size, solved, size, ctypes.c_int())
    return solved


def triangular_inverse(factor: Singles) -> Singles:
    return _checked("strtri", factor, "L", "N")


def solve_triangular(factor: Singles, columns: Singles) -> Singles:
    """L⁻¹ times the columns, which it overwrites in place of L."""
    (rows, count), one = columns.shape, np.ones(1, np.float32)
    assert factor.shape == (rows, rows)
    _call("strsm", "L", "L", "N", "N", rows, count, one, factor, rows, columns, rows)
    return columns


def _checked(name: str, matrix: Singles, *options: str) -> Singles:
    size, status = len(matrix), ctypes.c_int()
    assert matrix.shape == (size, size)
    _call(name, *options, size, matrix, size, status)
    if status.value:
        raise np.linalg.LinAlgError(f"{name} failed at row {status.value} of {size}")
    return matrix


def _call(name: str, *arguments: Any) -> None:
    _routine(name, len(arguments))(*map(_pointer, arguments))


def _pointer(argument: Any) -> Any:
    """Fortran takes every argument by its address."""
    if isinstance(argument, np.ndarray):
        assert argument.dtype == np.float32 and argument.flags.f_contiguous
        return argument.ctypes.data
    if isinstance(argument, str):
        return argument.encode()
    return ctypes.byref(ctypes.c_int(argument) if isinstance(argument, int) else argument)


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    python, pointer = ctypes.pythonapi, ctypes.c_void_p
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", python))
    address_of = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", python)
    )
    return ctypes.CFUNCTYPE(None, *[pointer] * arguments)(address_of(capsule, name_of(capsule)))
