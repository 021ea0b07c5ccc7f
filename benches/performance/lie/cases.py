"""The rows of the tables: which function gets which arrays, and who its peers are."""

import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import lievae
import numpy as np

from . import peers
from .peers import Array

Call = Callable[[], Any]


@dataclass(frozen=True)
class Case:
    function: str  # as the Rust timer knows it
    arguments: tuple[Any, ...]
    ours: Call
    peers: Sequence[Call]
    compared: Callable[[Any], Any] = np.asarray
    tolerance: float = 1e-9
    size: str = ""
    nalgebra: str = ""  # the timer's name for a peer in Rust


Table = tuple[list[str], dict[str, Iterable[Case | None]]]


def case(function: str, *arguments: Any, first: Sequence[Any] = (), **options: Any) -> Case:
    """Our function against its namesake in `peers`, unless others are given."""
    if "peers" not in options:
        options["peers"] = [partial(getattr(peers, function), *first, *arguments)]
    return Case(
        function, arguments, partial(getattr(lievae, function), *first, *arguments), **options
    )


def method(kind: str, name: str, source: Array, *arguments: Any, **options: Any) -> Case:
    """A method of an object that each side has made beforehand."""
    ours, theirs = (getattr(getattr(side, kind)(source), name) for side in (lievae, peers))
    calls = partial(ours, *arguments), [partial(theirs, *arguments)]
    return Case(f"{kind}.{name}", (source, *arguments), *calls, **options)


def normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape)


def squares(*shape: int) -> Array:
    """Square matrices whose 2-norm is near 1."""
    return normal(*shape, shape[-1]) / (2 * np.sqrt(shape[-1]))


def walk(steps: int, d: int) -> Array:
    """A random walk that ends near a distance of 1."""
    return normal(steps + 1, d).cumsum(0) / np.sqrt(steps * d)


def matrices() -> Table:
    from . import frameworks  # seconds to import

    def exponential(function: str, *arrays: Array, **options: Any) -> Case:
        return case(function, *arrays, peers=getattr(frameworks, function)(*arrays), **options)

    def single(x: Array, _: Array) -> Case:
        return replace(exponential("expm", x.astype("f4"), tolerance=1e-5), function="expm f32")

    def dexp_inverse(x: Array, y: Array, *routes: Callable[..., Array]) -> Case:
        return case("dexp_inverse", x, y, peers=[partial(route, x, y) for route in routes])

    exp, eigenvectors = lievae.expm, peers.dexp_inverse_by_eigenvectors
    peers.majorant()  # which is tabulated once
    rows: dict[str, Callable[[Array, Array], Case | None]] = {
        "`expm`": lambda x, _: exponential("expm", x),
        "`expm`, norm 0.01": lambda x, _: exponential("expm", x / 100),
        "`expm`, norm 10": lambda x, _: exponential("expm", x * 10),
        "`expm`, `f32`": single,
        "`expm1`": lambda x, _: exponential("expm1", x),
        "`expm_frechet`": partial(exponential, "expm_frechet"),
        "`expm_adjoint`": partial(exponential, "expm_adjoint"),
        "`expm_condition`": lambda x, _: case("expm_condition", x, tolerance=1e-7),
        "`logm`": lambda x, _: case("logm", exp(x)),
        "`logm_frechet`": lambda x, y: case("logm_frechet", exp(x), y),
        "`logm_adjoint`": lambda x, y: case("logm_adjoint", exp(x), y),
        "`ad`": lambda x, _: case("ad", x) if x.shape[-1] <= 100 else None,
        "`group_ad`": lambda x, _: case("group_ad", exp(x)) if x.shape[-1] <= 100 else None,
        "`conjugate`": lambda x, y: case("conjugate", exp(x), y),
        "`dexp`": partial(case, "dexp"),
        "`dexp_inverse`": lambda *xy: dexp_inverse(*xy, eigenvectors, peers.dexp_inverse_by_series),
        "`dexp_inverse`, norm 10 †": lambda x, y: dexp_inverse(10 * x, y, eigenvectors),
        "`commutator` †": partial(case, "commutator"),
        "`bch`, order 4 †": lambda x, y: case("bch", x / 4, y / 4, 4),
        "`bch`, order 12 †": lambda x, y: case("bch", x / 4, y / 4, 12),
        "`bch_remainder_bound`": lambda x, y: case("bch_remainder_bound", x / 4, y / 4, 4),
        "`order_swap`": partial(case, "order_swap"),
        "`order_swap`, Y ≈ X †": lambda x, y: case("order_swap", x, x + y / 1e3),
        "`bch_deviation`": partial(case, "bch_deviation"),
        "`bch_deviation`, Y ≈ X †": lambda x, y: case("bch_deviation", x, x + y / 1e3),
    }
    sizes = {f"n = {n}": squares(2, n) for n in (2, 7, 33, 129, 200)}
    sizes["1,024 of n = 7"] = squares(2, 1024, 7)
    return list(sizes), {name: map(row, *zip(*sizes.values())) for name, row in rows.items()}


class Squares:
    """A decoder that costs next to nothing, as in the Rust timer."""

    GAINS = np.arange(1.0, 17.0)[:, None]

    def decode(self, state: Array) -> Array:
        return (self.GAINS * (state * state).ravel()).ravel()

    def jvp(self, state: Array, direction: Array) -> Array:
        return (self.GAINS * (2 * state * direction).ravel()).ravel()


class Scene:
    def __init__(self, n: int, d: int) -> None:
        self.a, self.t = squares(d, n), normal(d) / np.sqrt(d)
        self.state, self.points = normal(n, 2), walk(50, d)

    @cached_property
    def alike(self) -> Array:
        """Generators that nearly commute."""
        return self.a[0] + self.a / 1e3


def generators() -> Table:
    algebra, decoded = partial(method, "LieAlgebra"), partial(case, first=[Squares()])
    rows: dict[str, Callable[[Scene], Case]] = {
        "`LieAlgebra`": lambda s: case("LieAlgebra", s.a, compared=lambda a: a.closure_residual),
        "`.coordinates`": lambda s: algebra("coordinates", s.a, s.a[0] @ s.a[1]),
        "`.structure_constants` †": lambda s: algebra("structure_constants", s.a),
        "`.ad` †": lambda s: algebra("ad", s.a, s.t),
        "`.group_ad`": lambda s: algebra("group_ad", s.a, lievae.expm(s.a[0])),
        "`.killing_form`": lambda s: algebra("killing_form", s.a),
        "`.killing_signature`": lambda s: algebra("killing_signature", s.a),
        "`.centre`": lambda s: algebra("centre", s.a, compared=np.shape),
        "`.derived_series`": lambda s: algebra(
            "derived_series", s.a, compared=lambda series: [*map(len, series)]
        ),
        "`path_product`": lambda s: case("path_product", s.a, s.points),
        "`path_defect`": lambda s: case("path_defect", s.a, s.points),
        "`path_defect`, A_j ≈ A_1 †": lambda s: case(
            "path_defect", s.alike, s.points, tolerance=1e-7
        ),
        "`.predicted_defect` †": lambda s: method(
            "LogSignature", "predicted_defect", s.points, s.a, 3
        ),
        "`group_element`": lambda s: case("group_element", s.a, s.t),
        "`state_jacobian_by_t`": lambda s: case("state_jacobian_by_t", s.a, s.t, s.state),
        "`pullback_metric`": lambda s: decoded("pullback_metric", s.state),
        "`latent_metric`": lambda s: decoded("latent_metric", s.a, s.t, s.state),
        "`pair_uncertainty`": lambda s: case("pair_uncertainty", s.points.T @ s.points, 0, 1),
        "`decoded_order_swap`": lambda s: decoded("decoded_order_swap", *s.a[:2], s.state),
    }
    scenes = {f"n = {n}, d = {d}": Scene(n, d) for n, d in ((2, 2), (7, 21), (33, 64), (200, 7))}
    return list(scenes), {name: map(row, scenes.values()) for name, row in rows.items()}


def lengths() -> Table:
    def signature(steps: int, d: int) -> Case:
        def levels(s: Any) -> Array:
            return np.concatenate([s.increment, s.areas, s.third_level], axis=None)

        return case("LogSignature", walk(steps, d), compared=levels, size=f"{steps:,} × {d}")

    def path(function: str, steps: int) -> Case:
        return case(function, squares(3, 7), walk(steps, 3), size=f"{steps:,}")

    def metric(rows: int, columns: int) -> Case:
        return case("jacobian_metric", normal(rows, columns), size=f"{rows:,} × {columns}")

    def series(order: int) -> Case:
        return case("bch", *squares(2, 7) / 4, order, size=str(order))

    def lyndon(degree: int) -> Case:
        terms = case("bch_coefficients", degree, size=str(degree))
        terms = replace(terms, compared=lambda terms: [term[-1] for term in terms], tolerance=0)
        return terms if degree <= 12 else replace(terms, peers=[])

    def in_rust(function: str, n: int) -> Case:
        arrays, fixed = squares(1 + function.endswith("frechet"), n), " Matrix3" * (n == 3)
        ours = case(function, *arrays, peers=[], size="`Matrix3`" if fixed else str(n))
        return replace(ours, function=function + fixed, nalgebra=f"nalgebra {function}{fixed}")

    def imported(module: str) -> Call:
        return partial(subprocess.check_call, [sys.executable, "-c", f"import {module}"])

    start = Case("", (), imported("lievae, numpy"), [imported("scipy.linalg")])
    steps, sizes = (2, 30, 1000, 100_000), (3, 7, 33, 200)
    return ["", "", "", ""], {
        "`LogSignature`: steps × d": map(signature, (2, 100, 100_000, 1000), (2, 10, 3, 64)),
        "`path_product`: steps": map(partial(path, "path_product"), steps),
        "`path_defect`: steps": map(partial(path, "path_defect"), steps),
        "`jacobian_metric`: shape": map(metric, (16, 4096, 49_152, 4096), (2, 10, 64, 400)),
        "`bch`: order †": map(series, (2, 8, 24, 64)),
        "`bch_coefficients`: degree": map(lyndon, (4, 11, 16, 20)),
        "`expm` against nalgebra: n": map(partial(in_rust, "expm"), sizes),
        "`expm_frechet` against nalgebra: n": map(partial(in_rust, "expm_frechet"), sizes),
        "`import lievae`, with Python and NumPy": [start, None, None, None],
    }


TABLES = {"matrices": matrices, "generators": generators, "lengths": lengths}
