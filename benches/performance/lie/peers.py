"""What a competent user writes in NumPy and SciPy, under our names: the textbook formulas, with whole
batches in one call and sums as matrix products."""

import math
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
import scipy.special
from numpy.typing import NDArray
from scipy.linalg import expm

Array: TypeAlias = NDArray[Any]

BERNOULLI = scipy.special.bernoulli(128) / scipy.special.factorial(np.arange(129))


def each(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of single matrices, on a batch too."""

    def mapped(*arrays: Array) -> Any:
        if arrays[0].ndim == 2:
            return function(*arrays)
        results = [function(*item) for item in zip(*arrays)]
        return tuple(zip(*results)) if isinstance(results[0], tuple) else results

    return mapped


def frechet(a: Array, e: Array) -> Array:
    return scipy.linalg.expm_frechet(a, e, compute_expm=False, check_finite=False)


@each
def expm_condition(a: Array) -> float:
    """SciPy's own takes n⁶ steps, so above 10×10 ARPACK finds the derivative's norm."""
    n = len(a)
    if n <= 10:
        return scipy.linalg.expm_cond(a, check_finite=False)
    derivative = scipy.sparse.linalg.LinearOperator(
        (n * n, n * n),
        matvec=lambda e: frechet(a, e.reshape(n, n)),
        rmatvec=lambda e: frechet(a.T, e.reshape(n, n)),
        dtype=float,
    )
    gain = scipy.sparse.linalg.svds(derivative, 1, tol=1e-4, return_singular_vectors=False, rng=0)
    return gain[0] * np.linalg.norm(a) / np.linalg.norm(expm(a))


logm = scipy.linalg.logm


def logm_frechet(a: Array, e: Array) -> tuple[Array, Array]:
    n, whole = a.shape[-1], logm(np.block([[a, e], [np.zeros_like(a), a]])).real
    return whole[..., :n, :n], whole[..., :n, n:]


def logm_adjoint(a: Array, g: Array) -> Array:
    return logm_frechet(a.mT, g)[1]


def commutator(x: Array, y: Array) -> Array:
    return x @ y - y @ x


def ad(x: Array) -> Array:
    *batch, n, _ = x.shape
    operator = np.zeros((*batch, n, n, n, n))
    np.einsum("...ikjk->...ijk", operator)[...] = x[..., None]
    np.einsum("...kikj->...kij", operator)[...] -= x.mT[..., None, :, :]
    return operator.reshape(*batch, n * n, n * n)


def group_ad(g: Array) -> Array:
    *batch, n, _ = g.shape
    inverse = np.linalg.inv(g.mT)
    return (g[..., :, None, :, None] * inverse[..., None, :, None, :]).reshape(*batch, n * n, -1)


def conjugate(g: Array, y: Array) -> Array:
    return np.linalg.solve(g.mT, (g @ y).mT).mT


def dexp(x: Array, y: Array) -> Array:
    return each(frechet)(x, y) @ expm(-x)


def dexp_inverse_by_series(x: Array, y: Array) -> Array:
    total, power, negligible = y - commutator(x, y) / 2, y, 1e-16 * np.linalg.norm(y)
    for weight in BERNOULLI[2::2]:
        power = commutator(x, commutator(x, power))
        total += weight * power
        if abs(weight) * np.linalg.norm(power) < negligible:
            break
    return total


def dexp_inverse_by_eigenvectors(x: Array, y: Array) -> Array:
    values, vectors = np.linalg.eig(x)
    inverse, gaps = np.linalg.inv(vectors), values[..., :, None] - values[..., None, :]
    factors = np.divide(gaps, np.expm1(gaps), out=np.ones_like(gaps), where=gaps != 0)
    return (vectors @ (factors * (inverse @ y @ vectors)) @ inverse).real


def bch(x: Array, y: Array, order: int) -> Array:
    """The formula at order 4, and else the power series of log(I + F), for I + F = exp(hX) exp(hY)."""
    if order == 4:
        xy = commutator(x, y)
        xxy = commutator(x, xy)
        return x + y + xy / 2 + (xxy - commutator(y, xy)) / 12 - commutator(y, xxy) / 24
    f = np.empty((order, *x.shape))
    f[0] = x + y
    for k in range(1, order):
        f[k] = (x @ f[k - 1] + f[k - 1] @ y) / (k + 1)
    power, total = f, f.sum(0)
    for k in range(2, order + 1):
        last, power = power, f[0] @ power[:-1]
        for degree in range(1, len(power)):
            power[degree:] += f[degree] @ last[: len(power) - degree]
        total -= (-1) ** k / k * power.sum(0)
    return total


@cache
def majorant() -> Array:
    """The series of the h with h′ = 2 + h/2 − (h/2) cot(h/2), by Picard's iteration."""
    h = np.zeros(129)
    for known in range(1, len(h)):
        slope = np.zeros(1)
        for weight in abs(BERNOULLI[known::-1]):
            slope = np.convolve(slope, h[:known])[:known]
            slope[0] += weight
        h[known] = slope[known - 1] / known
    return h


def bch_remainder_bound(x: Array, y: Array, order: int) -> Array:
    spectral, frobenius = (
        np.linalg.matrix_norm(x, ord=kind) + np.linalg.matrix_norm(y, ord=kind)
        for kind in (2, "fro")
    )
    r = np.minimum(2 * spectral, math.sqrt(2) * frobenius)
    return frobenius * (r[..., None] ** np.arange(order, 128) @ majorant()[order + 1 :])


def bch_coefficients(degree: int) -> list[tuple[str, Fraction]]:
    """Expands log(eˣeʸ) in words, and takes away each Lyndon word's bracket in turn."""

    def times(p: dict[str, Any], q: dict[str, Any]) -> Counter[str]:
        product: Counter[str] = Counter()
        for u, a in p.items():
            for v, b in q.items():
                if len(u) + len(v) <= degree:
                    product[u + v] += a * b
        return product

    x, y = ({c * k: Fraction(1, math.factorial(k)) for k in range(degree + 1)} for c in "XY")
    f = {word: a for word, a in times(x, y).items() if word}
    log: dict[str, Any] = {}
    for k in range(degree, 0, -1):
        log = times(f, {**log, "": Fraction((-1) ** (k + 1), k)})
    brackets: dict[str, dict[str, int]] = {"X": {"X": 1}, "Y": {"Y": 1}}
    terms = []
    for word in sorted(log, key=lambda word: (len(word), word)):
        suffixes = [word[k:] for k in range(1, len(word))]
        if all(word < suffix for suffix in suffixes):
            if suffixes:
                u, v = brackets[word.removesuffix(min(suffixes))], brackets[min(suffixes)]
                brackets[word] = bracket = times(u, v)
                bracket.subtract(times(v, u))
            terms.append((word, coefficient := log[word]))
            for other, count in brackets[word].items():
                log[other] -= coefficient * count
    return terms


def order_swap(x: Array, y: Array) -> Array:
    return commutator(expm(x), expm(y))


def bch_deviation(x: Array, y: Array) -> Any:
    return np.linalg.matrix_norm(expm(x + y) - expm(x) @ expm(y))


def combined(t: Array, generators: Array) -> Array:
    """Σ t_j A_j, for each row of t."""
    d, *shape = generators.shape
    return (t @ generators.reshape(d, -1)).reshape(*t.shape[:-1], *shape)


def pair_brackets(generators: Array) -> Array:
    """[A_i, A_j] for each i < j, flattened."""
    rows = [commutator(a, generators[i + 1 :]) for i, a in enumerate(generators)]
    return np.concatenate(rows).reshape(-1, generators[0].size)


def antisymmetric(pairs: Array, d: int) -> Array:
    whole = np.zeros((d, d, pairs.shape[-1]))
    whole[np.triu_indices(d, 1)] = pairs
    return whole - whole.swapaxes(0, 1)


class LieAlgebra:
    """For independent generators. It keeps what ours does: an orthonormal basis and its constants."""

    def __init__(self, generators: Array) -> None:
        self.generators, flat = generators, generators.reshape(len(generators), -1)
        u, sigma, vt = np.linalg.svd(flat.T, full_matrices=False)
        self.basis = u.T.reshape(generators.shape)
        self.pseudoinverse, self.in_basis = u / sigma @ vt, vt.T * sigma
        brackets = pair_brackets(self.basis)
        inside = brackets @ u
        self.closure_residual = np.linalg.norm(brackets - inside @ u.T)
        self.constants = antisymmetric(inside, len(generators))

    def coordinates(self, x: Array) -> Array:
        return x.reshape(*x.shape[:-2], -1) @ self.pseudoinverse

    def structure_constants(self) -> Array:
        return antisymmetric(pair_brackets(self.generators) @ self.pseudoinverse, len(self.basis))

    def ad(self, t: Array) -> Array:
        return self.coordinates(commutator(combined(t, self.generators), self.generators)).T

    def group_ad(self, g: Array) -> Array:
        return self.coordinates(g @ self.generators @ np.linalg.inv(g)).T

    def orthonormal_killing_form(self) -> Array:
        d = len(self.basis)
        return self.constants.reshape(d, -1) @ self.constants.mT.reshape(d, -1).T

    def killing_form(self) -> Array:
        return self.in_basis @ self.orthonormal_killing_form() @ self.in_basis.T

    def killing_signature(self) -> tuple[int, int, int]:
        values = np.linalg.eigvalsh(self.orthonormal_killing_form())
        positive, negative = (values > 1e-8).sum(), (values < -1e-8).sum()
        return positive, negative, len(values) - positive - negative

    def centre(self) -> Array:
        stacked = self.constants.reshape(len(self.basis), -1).T
        _, sigma, vt = np.linalg.svd(np.linalg.qr(stacked, "r"))
        return combined(vt[sigma <= 1e-8], self.basis)

    def derived_series(self) -> list[Array]:
        series, c = [self.basis.copy()], self.constants
        while len(c):
            _, sigma, vt = np.linalg.svd(np.linalg.qr(c[np.triu_indices(len(c), 1)], "r"))
            if len(kept := vt[: (sigma > 1e-8).sum()]) == len(c):
                break
            series.append(combined(kept, series[-1]))
            c = kept @ combined(kept, c) @ kept.T
        return series


def group_element(generators: Array, t: Array) -> Array:
    return expm(combined(t, generators))


def path_product(generators: Array, points: Array) -> Array:
    factors = group_element(generators, np.diff(points, axis=0))
    while (count := len(factors)) > 1:
        factors = np.concatenate([factors[:-1:2] @ factors[1::2], factors[count - count % 2 :]])
    return factors[0]


def path_defect(generators: Array, points: Array) -> Array:
    return path_product(generators, points) - group_element(generators, points[-1] - points[0])


class LogSignature:
    """Chen's identity for the signature, and then its logarithm."""

    def __init__(self, points: Array) -> None:
        steps, before = np.diff(points, axis=0), points[:-1] - points[0]
        gains = (before + steps / 2)[:, :, None] * steps[:, None, :]
        seconds = np.cumsum(gains, axis=0)
        first, second = points[-1] - points[0], seconds[-1]
        weights = seconds - (before / 2 + steps / 3)[:, :, None] * steps[:, None, :]
        square, outer = np.outer(first, first), np.multiply.outer
        self.increment, self.areas = first, second - square / 2
        self.third_level = (
            np.tensordot(weights, steps, (0, 0))
            - outer(first, second / 2)
            - outer(second / 2 - square / 3, first)
        )

    def predicted_defect(self, generators: Array, _: int) -> Array:
        """From all three levels, by Horner's rule."""
        inner = (generators @ combined(self.third_level, generators)).sum(1)
        excess = (generators @ (inner + combined(self.areas, generators))).sum(0)
        chord = combined(self.increment, generators)
        return expm(chord + excess) - expm(chord)


def state_jacobian_by_t(generators: Array, t: Array, e_s: Array) -> Array:
    a = combined(t, generators)
    return np.array([(frechet(a, generator) @ e_s).ravel() for generator in generators]).T


def jacobian_metric(jacobian: Array) -> Array:
    return jacobian.T @ jacobian


def metric_along(decoder: Any, state: Array, directions: Array) -> Array:
    images = [decoder.jvp(state, direction.reshape(state.shape)) for direction in directions]
    return jacobian_metric(np.array(images).T)


def pullback_metric(decoder: Any, state: Array) -> Array:
    return metric_along(decoder, state, np.eye(state.size))


def latent_metric(decoder: Any, generators: Array, t: Array, e_s: Array) -> Array:
    state = group_element(generators, t) @ e_s
    return metric_along(decoder, state, state_jacobian_by_t(generators, t, e_s).T)


def pair_uncertainty(metric: Array, i: int, j: int) -> float:
    a, b, c = metric.item(i, i), metric.item(i, j), metric.item(j, j)
    return math.sqrt((a + c) / 2 + math.hypot((a - c) / 2, b))


def decoded_order_swap(decoder: Any, x: Array, y: Array, state: Array) -> Any:
    a, b = expm(x), expm(y)
    return np.linalg.norm(decoder.decode(a @ (b @ state)) - decoder.decode(b @ (a @ state)))
