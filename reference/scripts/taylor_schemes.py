"""Print the schemes of reference/src/taylor.rs.

With y = x^q Σ c_i x^i and i from 1 to q, they make (y + Σ d_i x^i)(y + Σ e_i x^i) + g y + Σ f_i x^i
the Taylor polynomial of exp(x) - 1 of degree 4q, where e_1 = 0. Of the real solutions found, the
one whose terms cancel least at x = 1 is printed.
"""

import random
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


if __name__ == "__main__":
    mp.mp.dps = 50
    random.seed(0)
    for q in range(1, 5):
        _, *rows, g = scheme(q)
        fields = "".join(f"{k}: {[float(x) for x in row]}, " for k, row in zip("cdef", rows))
        print(f"const DEGREE_{4 * q}: Scheme<{q}> = Scheme {{ {fields}g: {float(g)} }};")
