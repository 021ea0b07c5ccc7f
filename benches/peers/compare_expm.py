"""Time the reference library, from Rust and from Python, against its peers on one core.

Needs the `lievae` wheel, SciPy, PyTorch and JAX. Every contender gets the same matrices, they take
turns, and each keeps its least time. Prints a Markdown table in microseconds.
"""

import argparse
import json
import subprocess
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

from time_expm import NORMS, SHAPES, Mat, calls

# isort: split
import lievae
import numpy as np
import scipy.linalg

Timer = Callable[[], float]
OURS = ("rust", "rust_fixed", "python")


def python_timer(call: Callable[[], Any]) -> Timer:
    call()  # compiles and warms caches
    once = timeit.timeit(call, number=1)
    number, repeat = max(1, int(1e-3 / once)), 4 if once < 0.01 else 1
    return lambda: min(timeit.repeat(call, number=number, repeat=repeat)) / number * 1e6


def rust_timer(process: "subprocess.Popen[str]", op: str, peer: str, a: Mat, e: Mat) -> Timer:
    matrices = {"n": a.shape[-1], "a": a.ravel().tolist(), "e": e.ravel().tolist()}
    request = json.dumps({"op": op, "peer": peer} | matrices)

    def timer() -> float:
        assert process.stdin and process.stdout
        print(request, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return timer


def contenders(process: "subprocess.Popen[str]", op: str, a: Mat, e: Mat) -> dict[str, Timer]:
    """Their timers, once our result is seen to be SciPy's. logm is taken of exp(A)."""
    table = {peer: call for (peer, name), call in calls(a, e).items() if name == op}
    compiled = ["rust", "nalgebra"] + (
        ["rust_fixed", "nalgebra_fixed"] if a.shape == (3, 3) else []
    )
    if op == "logm":
        a, compiled = scipy.linalg.expm(a), ["rust"]
        table = {"scipy": partial(scipy.linalg.logm, a)}
    table["python"] = partial(getattr(lievae, op), *((a, e) if op == "expm_frechet" else (a,)))
    ours, theirs = np.array(table["python"]()), np.array(table["scipy"]())
    if op == "expm_frechet":
        theirs = theirs.swapaxes(0, 1).reshape(ours.shape)
    assert np.linalg.norm(ours - theirs) <= 1e-9 * np.linalg.norm(theirs)
    timers = {peer: python_timer(call) for peer, call in table.items()}
    return timers | {peer: rust_timer(process, op, peer, a, e) for peer in compiled}


def versus(times: dict[str, float], ours: str, peers: list[str]) -> str:
    best = min(peers, key=times.__getitem__)
    ours_time, peer_time = (f"{float(f'{times[name]:.3g}'):g}" for name in (ours, best))
    return f"{ours_time} | {peer_time} {best.split('_')[0]} | {times[best] / times[ours]:.1f}"


def rows(op: str, label: str, norm: float, times: dict[str, float]) -> str:
    peers = [peer for peer in times if peer not in OURS and peer != "nalgebra_fixed"]
    python = versus(times, "python", [peer for peer in peers if peer != "nalgebra"])
    text = f"| {op} | {label} | {norm:g} | {versus(times, 'rust', peers)} | {python} |"
    if "rust_fixed" in times:
        fixed = versus(times, "rust_fixed", [*peers, "nalgebra_fixed"])
        text += f"\n| {op} | `Matrix3` | {norm:g} | {fixed} | | | |"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timer", help="the built example `timer` of lievae-reference")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--ops", nargs="+", default=["expm", "expm_frechet", "logm"])
    options = parser.parse_args()
    print(
        "| function | size | 1-norm | Rust | fastest peer | ratio | Python | fastest peer | ratio |"
    )
    print("|---" * 9 + "|")
    pipe = subprocess.PIPE
    with subprocess.Popen([options.timer], stdin=pipe, stdout=pipe, text=True) as process:
        for op in options.ops:
            rng = np.random.default_rng(0)
            for label, shape in SHAPES.items():
                pair = rng.standard_normal((2, *shape))
                a, e = (m / np.linalg.norm(m, 1, axis=(-2, -1), keepdims=True) for m in pair)
                for norm in NORMS:
                    timers = contenders(process, op, norm * a, e)
                    turns = [[timer() for timer in timers.values()] for _ in range(options.rounds)]
                    print(
                        rows(op, label, norm, dict(zip(timers, np.min(turns, axis=0)))), flush=True
                    )


if __name__ == "__main__":
    main()
