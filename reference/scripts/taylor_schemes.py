"""Print the schemes of reference/src/taylor.rs.

With y = x^q Σ c_i x^i and i from 1 to q, they make (y + Σ d_i x^i)(y + Σ e_i x^i) + g y + Σ f_i x^i
the Taylor polynomial of exp(x) - 1 of degree 4q, where e_1 = 0. Of the real solutions found, the
one whose terms cancel least at x = 1 is printed. The scheme of degree 21 adds one such product to
one with q = 3.
"""

import math
import random
from itertools import zip_longest
from typing import Any

import mpmath as mp

Series = list[Any]


def times(a: Series, b: Series) -> Series:
    return [
        mp.fsum(a[i] * b[k - i] for i in range(len(a)) if 0 <= k - i < len(b))
        for k in range(len(a) + len(b) - 1)
    ]


def scheme(q: int) -> tuple[Any, ...]:
    taylor = [1 / mp.factorial(k) for k in range(4 * q + 1)]
    # The top 2q coefficients fix y and the mean of the two factors: a square root of the series.
    root = [mp.mpf(0)] * (2 * q) + [mp.sqrt(taylor[-1])]
    for k in range(2 * q - 1, 0, -1):
        root[k] = (taylor[2 * q + k] - times(root, root)[2 * q + k]) / (2 * root[-1])
    y = [0] * (q + 1) + root[q + 1 :]

    def complete(g: Any, *rest: Any) -> tuple[Series, Series, Series]:
        e = [0, 0, *rest]
        d = [2 * mean - e_i for mean, e_i in zip(root, e)]
        product = times(d + y[q + 1 :], e + y[q + 1 :])
        return d, e, [t - p - g * y_k for t, p, y_k in zip(taylor, product, y)]

    solutions = []
    for _ in range(40):
        start = [random.uniform(0, 9)] + [r * random.uniform(-1, 3) for r in root[2 : q + 1]]
        try:
            g, *rest = mp.findroot(lambda *v: complete(*v)[2][q + 1 :], start, solver="mdnewton")
        except (ValueError, ZeroDivisionError):
            continue
        d, e, f = (part[1 : q + 1] for part in complete(g, *rest))
        size_y, size_d, size_e, size_f = (mp.norm(part, 1) for part in (y, d, e, f))
        size = (size_y + size_d) * (size_y + size_e) + abs(g) * size_y + size_f
        solutions.append((size, y[q + 1 :], d, e, f, g))
    return min(solutions)


def degree_21(*unknowns: Any) -> Series:
    c1, c2, c3, d1, d2, d3, e2, e3, f2, f3, g, l1, l2, l3, r1, ry, s2, s3, sz, sy = unknowns

    def plus(*terms: Series) -> Series:
        return [mp.fsum(column) for column in zip_longest(*terms, fillvalue=0)]

    y = [0, 0, 0, 0, c1, c2, c3]
    z = times(plus(y, [0, d1, d2, d3]), plus(y, [0, 0, e2, e3]))
    z = plus(z, times([g], y), [0, 0, f2, f3])
    product = times(plus(z, [0, l1, l2, l3]), plus(z, times([ry], y), [0, r1]))
    return plus(product, times([sz], z), times([sy], y), [0, 1, s2, s3])


def misfit(*unknowns: Any) -> Series:
    """The relative errors of the coefficients from x² on."""
    return [c * mp.factorial(k) - 1 for k, c in enumerate(degree_21(*unknowns))][2:]


def doubles(solution: Series) -> list[float]:
    """The nearest doubles, moved by a last bit wherever that lessens the error at x = 1."""

    def error(values: list[float]) -> Any:
        errors = misfit(*map(mp.mpf, values))[:20]
        return mp.fsum(abs(e) / mp.factorial(k) for k, e in enumerate(errors, 2))

    best = [float(x) for x in solution]
    for i in list(range(len(best))) * 3:
        nudged = [[*best[:i], math.nextafter(best[i], end), *best[i + 1 :]] for end in (-99, 99)]
        best = min(best, *nudged, key=error)
    return best


if __name__ == "__main__":
    mp.mp.dps = 50
    random.seed(0)
    for q in range(1, 4):
        _, *rows, g = scheme(q)
        fields = "".join(f"{k}: {[float(x) for x in row]}, " for k, row in zip("cdef", rows))
        print(f"const DEGREE_{4 * q}: Scheme<{q}> = Scheme {{ {fields}g: {float(g)} }};")
    # Newton's method starts from the solution of Sastre, Ibáñez and Defez (2019).
    start = [5.375e-5, 4.501e-6, 1.162e-6, 0.9419, 0.06974, 0.002005, -0.007545, 0.002853, 0.1392]
    start += [0.03151, 1.83, 0.3112, -0.05394, -0.002269, 0.6866, 9.344, -0.1638, -0.01414, 3.233]
    solution = mp.findroot(lambda *v: misfit(*v)[:20], [*start, -5.726], solver="mdnewton")
    rounded = doubles(solution)
    print("degree 21:", rounded)
    print("its misfit:", *(mp.nstr(x, 2) for x in misfit(*map(mp.mpf, rounded))))
