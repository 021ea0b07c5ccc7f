"""Print seeded hard cases for each operation and kind of golden.jsonl, with answers from mpmath.

Usage: python fresh_cases.py SEED > ../tests/fresh.jsonl

A kind that is a family is drawn anew. A kind that is one famous matrix has its entries jittered and
its indices shuffled, which keeps its zeros and its scales. Every answer comes from the textbook
formula and is confirmed at twice the digits. The tolerance is max(10 cond u, 20 u), where cond is
the smaller of the normwise and entrywise condition numbers, from a Jacobian by differences.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import mpmath as mp
import numpy as np
from numpy.typing import NDArray

Mat: TypeAlias = NDArray[np.float64]
DIGITS = 80
ROUNDOFF = 2.0**-53


def norm1(a: Mat) -> float:
    return float(abs(a).sum(axis=0).max())


def logm(a: Any) -> Any:
    """By diagonalising, after a nudge far below double precision has split any Jordan block."""
    n, digits = a.rows, mp.mp.dps
    with mp.workdps(2 * digits):
        nudge = mp.matrix([[mp.sin(1 + i + n * j * j) for j in range(n)] for i in range(n)])
        values, vectors = mp.eig(a + nudge * mp.mnorm(a, 1) * mp.mpf(10) ** -digits)
        return (vectors * mp.diag([mp.log(z) for z in values]) * vectors**-1).apply(mp.re)


def frechet(a: Any, e: Any) -> Any:
    step = mp.mpf(10) ** -mp.mp.dps / mp.mnorm(e, 1)
    with mp.workdps(2 * mp.mp.dps):
        return (mp.expm(a + step * e) - mp.expm(a)) / step


def bch(x: Any, y: Any, order: int) -> Any:
    """log(exp(hX) exp(hY)) as a power series in h, which shares nothing with a bracket recursion."""
    zero, degrees = 0 * x, range(order + 1)

    def times(p: list[Any], q: list[Any]) -> list[Any]:
        return [sum((p[i] * q[k - i] for i in range(k + 1)), zero) for k in degrees]

    f = [zero, *times(*([w**k / mp.factorial(k) for k in degrees] for w in (x, y)))[1:]]
    total, power = zero, f
    for k in degrees[1:]:
        total, power = total - sum(power, zero) * (-1) ** k / k, times(power, f)
    return total


OPERATIONS: dict[str, Callable[..., Any]] = {
    "expm": mp.expm,
    "expm1": lambda a: mp.expm(a) - mp.eye(a.rows),
    "logm": logm,
    "expm_frechet": frechet,
    "bch": bch,
    "bch_deviation": lambda x, y: mp.matrix(
        [mp.mnorm(mp.expm(x + y) - mp.expm(x) * mp.expm(y), "f")]
    ),
    "order_swap": lambda x, y: mp.expm(x) * mp.expm(y) - mp.expm(y) * mp.expm(x),
}


def family(rng: np.random.Generator, kind: str, n: int) -> Mat | None:
    """A member of a family of algebra elements, at any scale."""
    g = rng.standard_normal((n, n))
    if kind in ("dense", "tiny-generator", "huge-direction", "unequal-norms", "near-identity"):
        return g
    if kind in ("large-skew", "so3", "rotation-near-pi", "report-near-pi"):
        return g - g.T
    if kind in ("nilpotent", "heisenberg"):
        return np.triu(g, 1)
    if kind == "sl2":
        return g - np.trace(g) / n * np.eye(n)
    if kind == "se3":
        return np.block([[(g - g.T)[:3, :3], 5 * g[:3, 3:]], [np.zeros((1, 4))]])
    if kind in ("markov-generator", "report-tree-laplacian"):
        return abs(g) - np.diag(abs(g).sum(axis=1))
    if kind in ("defective", "report-repeated-eigenvalue"):
        q = np.linalg.qr(g)[0]
        return q @ (2 * np.eye(n) + np.eye(n, k=1)) @ q.T
    return None


def draw(rng: np.random.Generator, case: dict[str, Any]) -> list[Mat]:
    op, kind = case["op"], case["kind"]
    models = [np.array(case[key]) for key in "ab" if key in case]
    n = min(len(models[0]), 5 if op in ("expm", "expm1") else 4 if op != "bch" else 3)
    drawn = [family(rng, kind, n) for _ in models]
    members = [m / norm1(m) for m in drawn if m is not None]
    if kind in ("commuting", "nearly-commuting"):
        x, noise = rng.standard_normal((2, n, n))
        members = [m / norm1(m) for m in (x, x @ x + x + (kind != "commuting") * 1e-7 * noise)]
    if not members:
        order = rng.permutation(len(models[0]))
        if case["expect"] == "error":  # scaling up keeps an overflow, and an eigenvalue's sign
            return [m[order][:, order] * rng.integers(2, 8) for m in models]
        return [(m * (1 + 1e-3 * rng.uniform(-1, 1, m.shape)))[order][:, order] for m in models]
    if op != "logm" or kind == "defective":
        return [m * norm1(model) * rng.uniform(0.5, 1) for m, model in zip(members, models)]
    size = norm1(np.array(case["expect"])) if kind in ("near-identity", "heisenberg") else 2.5
    if kind.endswith("near-pi"):
        size = (np.pi - 10 ** rng.uniform(-7, -3)) / float(np.linalg.norm(members[0], 2))
    return [np.array(mp.expm(mp.matrix(members[0] * size)).tolist(), dtype=float)]


def condition(function: Callable[..., Any], inputs: list[Mat], origin: Mat | float) -> float:
    """The smaller condition number, for errors that are relative to the inputs less `origin`."""
    exact = [mp.matrix(m) for m in inputs]
    value, step, columns = function(*exact), mp.mpf(10) ** -35, []
    for m in exact:
        for i, j in np.ndindex(m.rows, m.cols):
            m[i, j], old = m[i, j] + step, m[i, j]
            change = (function(*exact) - value) / (step * mp.mnorm(value, "f"))
            columns.append(np.array(change.tolist(), dtype=float).ravel())
            m[i, j] = old
    jacobian, sizes = np.array(columns).T, abs(np.array(inputs) - origin).ravel()
    normwise = np.linalg.norm(jacobian, 2) * np.linalg.norm(sizes)
    return float(min(normwise, np.linalg.norm(abs(jacobian) @ sizes)))


def answer(case: dict[str, Any], inputs: list[Mat]) -> tuple[Any, float]:
    if case["expect"] == "error":
        return "error", 0.0
    extra = [case["order"]] if "order" in case else []

    def function(*matrices: Any) -> Any:
        return OPERATIONS[case["op"]](*matrices, *extra)

    value = function(*map(mp.matrix, inputs))
    with mp.workdps(2 * DIGITS):
        confirmed = function(*map(mp.matrix, inputs))
    expect = np.array(confirmed.tolist(), dtype=float)
    if not expect.any() or (
        case["kind"] == "1x1" and case["op"] in ("bch_deviation", "order_swap")
    ):
        return np.zeros_like(expect).tolist(), case["tol"]
    assert mp.mnorm(value - confirmed, "f") <= 1e-25 * mp.mnorm(confirmed, "f"), case["id"]
    near_identity = case["kind"] in ("near-identity", "identity")
    cond = condition(function, inputs, np.eye(len(inputs[0])) if near_identity else 0.0)
    return expect.tolist(), max(10 * cond, 20) * ROUNDOFF


def main(seed: int) -> None:
    mp.mp.dps = DIGITS
    rng = np.random.default_rng(seed)
    lines = (Path(__file__).parents[1] / "tests/golden.jsonl").read_text().splitlines()
    kinds = {(case["op"], case["kind"]): case for case in map(json.loads, lines)}
    for (op, kind), case in kinds.items():
        inputs = draw(rng, case)
        expect, tol = answer(case, inputs)
        fresh = {"id": f"{seed}-{op}-{kind}", "expect": expect, "tol": tol}
        print(
            json.dumps(case | fresh | {key: m.tolist() for key, m in zip("ab", inputs)}), flush=True
        )


if __name__ == "__main__":
    main(int(sys.argv[1]))
