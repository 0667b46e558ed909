"""A Gaussian process over features and time, tuned by its marginal likelihood.

The covariance of rows i and j, with features x, is

    s·Matérn(Σₖ aₖ(xᵢₖ − xⱼₖ)²) + Σₖ bₖxᵢₖxⱼₖ + Σₘ cₘ·shapeₘ(|i−j|) + d·doubtᵢ·doubtⱼ·shape(|i−j|)

a smooth function of the features, a linear one, what they leave unexplained, and more of that
where a feature is only a stand-in. The weights a, b, c, s, d are held as one vector of logarithms.
Matrices are in single precision, which halves the time; a small nugget keeps them definite.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from gapfarm.arrays import Floats, Ints
from gapfarm.models.stationfill.context import Singles

NUGGET = 2e-4
DOUBT_SHAPE = 2
STEPS = 10
RATE = 0.5
BATCH = 1000
BAND = 96
"""Covariances are computed for so many rows at a time, so that they stay in the cache."""


@dataclass(frozen=True, eq=False)
class Points:
    rows: Ints
    features: Singles
    doubt: Singles
    """1 where some of the features are stand-ins, else 0."""

    def __getitem__(self, which: slice) -> "Points":
        return Points(self.rows[which], self.features[which], self.doubt[which])


class Kernel:
    def __init__(self, log_weights: Floats, shapes: Singles) -> None:
        weights = np.exp(log_weights).astype(np.float32)
        count = (len(weights) - len(shapes) - 2) // 2
        self.radial, self.linear, self.temporal = np.split(weights[:-2], [count, 2 * count])
        self.smooth, self.doubt = weights[-2:]
        self.shapes = shapes
        self.by_lag = self.temporal @ shapes

    def __call__(self, a: Points, b: Points) -> Singles:
        """Of points with themselves, the lower triangle is left as zeros."""
        covariance = np.zeros((len(a.rows), len(b.rows)), dtype=np.float32)
        squares = self._squares(b)
        for start in range(0, len(a.rows), BAND):
            rows, columns = slice(start, start + BAND), slice(start if a is b else 0, None)
            covariance[rows, columns] = self._between(a[rows], b[columns], squares[columns])
            if a is b:
                covariance[rows, rows] = np.triu(covariance[rows, rows])
        return covariance

    def _between(self, a: Points, b: Points, squares: Singles) -> Singles:
        distance = self._distance(a, b, squares)
        covariance = np.exp(-distance)
        distance += 1
        covariance *= distance
        covariance *= self.smooth
        covariance += (a.features * self.linear) @ b.features.T
        lags = _lags(a, b)
        covariance += self.by_lag.take(lags)
        if a.doubt.any():
            doubtful = np.ix_(a.doubt > 0, b.doubt > 0)
            covariance[doubtful] += self.doubt * self.shapes[DOUBT_SHAPE].take(lags[doubtful])
        return covariance

    def variance(self, points: Points) -> Singles:
        linear = points.features**2 @ self.linear
        return self.smooth + linear + self.by_lag[0] + self.doubt * points.doubt

    def factor(self, points: Points) -> Singles:
        """The lower Cholesky factor of the points' covariance."""
        covariance = self(points, points)
        np.fill_diagonal(covariance, (1 + NUGGET) * self.variance(points))
        return cholesky(covariance.T)

    def precision(self, points: Points) -> Singles:
        lower = inverse_from_cholesky(self.factor(points))
        full = lower + lower.T
        np.fill_diagonal(full, lower.diagonal())
        return full

    def gradient(self, points: Points, target: Singles) -> Floats:
        """Of the log marginal likelihood in the log weights: ½·tr((ααᵀ − K⁻¹)·∂K), α = K⁻¹y."""
        precision = self.precision(points)
        alpha, x = precision @ target, points.features
        pull = np.outer(alpha, alpha) - precision
        distance = self._distance(points, points, self._squares(points))
        lags = _lags(points, points)
        decay = pull * np.exp(-distance)
        spread = decay.sum(axis=1) @ x**2 - (decay @ x * x).sum(axis=0)
        by_lag = np.bincount(lags.ravel(), pull.ravel(), self.shapes.shape[1]).astype(np.float32)
        doubtful = np.ix_(points.doubt > 0, points.doubt > 0)
        parts = [
            -3 * self.smooth * self.radial * spread,
            self.linear * (pull @ x * x).sum(axis=0),
            self.temporal * (self.shapes @ by_lag),
            [self.smooth * (decay.sum() + np.vdot(decay, distance))],
            [self.doubt * np.vdot(pull[doubtful], self.shapes[DOUBT_SHAPE].take(lags[doubtful]))],
        ]
        return np.concatenate(parts, dtype=np.float64) / 2

    def _squares(self, points: Points) -> Singles:
        return points.features**2 @ (3 * self.radial)

    def _distance(self, a: Points, b: Points, squares_of_b: Singles) -> Singles:
        """√3 times the weighted distance, the argument of the Matérn 3/2 function (1 + r)·e⁻ʳ."""
        squared = (a.features * (-6 * self.radial)) @ b.features.T
        squared += self._squares(a)[:, None]
        squared += squares_of_b
        return np.sqrt(np.abs(squared, out=squared), out=squared)


def _lags(a: Points, b: Points) -> Ints:
    lags = a.rows[:, None] - b.rows
    return np.abs(lags, out=lags)


def prior(relevance: Floats, temporal: tuple[float, ...]) -> Floats:
    """Log weights that spread the features' share of a unit variance by their relevance."""
    share = relevance / relevance.sum()
    return np.log(np.concatenate([0.6 * share, 0.15 * share, temporal, [0.7, 0.05]]))


def tune(start: Floats, shapes: Singles, points: Points, target: Singles, steps: int) -> Floats:
    """Climb the posterior of the log weights, under a unit normal prior around `start`, by Adam.

    A fixed, small number of steps bounds the time, and stops before the weights overfit.
    """
    weights, mean, square = start, np.zeros_like(start), np.zeros_like(start)
    for step in range(1, steps + 1):
        slope = Kernel(weights, shapes).gradient(points, target) - (weights - start)
        mean, square = 0.5 * mean + 0.5 * slope, 0.8 * square + 0.2 * slope**2
        size = np.sqrt(square / (1 - 0.8**step)) + 0.3
        weights = weights + RATE * mean / (1 - 0.5**step) / size
    return weights


class Posterior:
    """The process, given its `target` at the `known` points."""

    def __init__(self, kernel: Kernel, known: Points, target: Singles) -> None:
        self.kernel, self.known = kernel, known
        self._factor = kernel.factor(known)
        """L, where L·Lᵀ = K."""
        self._alpha = solve_from_cholesky(self._factor, target)

    def at(self, wanted: Points, some: Ints) -> tuple[Floats, Floats]:
        """The mean, and at `some` of the points the standard deviation, which costs far more."""
        mean, variance = np.empty(len(wanted.rows)), self.kernel.variance(wanted).astype(np.float64)
        for start in range(0, len(mean), BATCH):
            batch = slice(start, start + BATCH)
            cross = self.kernel(wanted[batch], self.known)
            mean[batch] = cross @ self._alpha
            places = some[(start <= some) & (some < start + BATCH)]
            cross = cross[places - start]
            explained = solve_triangular(self._factor, cross.T)
            variance[places] -= np.einsum("ij,ij->j", explained, explained)
        return mean, np.sqrt(np.maximum(variance[some], NUGGET))

    def held_out(self, count: int) -> "HeldOut":
        """For the last `count` known points. The last block of L⁻¹ is the inverse of that of L."""
        root = triangular_inverse(self._factor[-count:, -count:].copy(order="F"))
        return HeldOut(root, self._alpha[-count:])


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Cross-validation from one inverse: K⁻¹ = L⁻ᵀ·L⁻¹."""

    root: Singles
    alpha: Singles

    def scores(self, starts: Ints) -> Floats:
        """Each point's error, in predicted standard deviations, without its whole fold.

        A fold S runs from one of `starts` to the next. Its errors are C·αₛ, with C = ((K⁻¹)ₛₛ)⁻¹.
        """
        sizes, scores = np.diff(starts, append=len(self.alpha)), np.empty(len(self.alpha))
        for size in np.unique(sizes):
            folds = starts[sizes == size, None] + np.arange(size)
            columns = self.root.T[folds, folds.min() :].astype(np.float64)
            covariance = np.linalg.inv(columns @ columns.transpose(0, 2, 1))
            errors = np.einsum("fij,fj->fi", covariance, self.alpha[folds])
            scores[folds] = errors / np.sqrt(covariance.diagonal(axis1=1, axis2=2))
        return scores


# The routines on triangular matrices that take a third of a long fill's time.
#
# SciPy's Python wrappers stop every other thread while these run. So they are called through the
# pointers that SciPy publishes for Cython, which give the same numbers. Each matrix is in single
# precision and in Fortran's order, is overwritten, and has its lower triangle used.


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
