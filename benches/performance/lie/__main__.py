"""Prints a table of the reference library's timings, with tabs between its cells.

Every contender gets the same arrays, and a peer's result must agree with ours. They then take turns,
and each keeps its least time.
"""

import argparse
import json
import math
import re
import subprocess
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..harness import figure
from .cases import TABLES, Call, Case

TURNS = 5
TURN_SECONDS = 0.002
# A contender that has used this much time takes no further turn.
ENOUGH_SECONDS = 0.15

Timer = Callable[[], float]


class Rust:
    """reference/examples/timer.rs."""

    def __init__(self, program: str) -> None:
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def seconds(self, function: str, arguments: tuple[Any, ...]) -> float:
        assert self.process.stdin and self.process.stdout
        arrays = [np.asarray(argument, "<f8") for argument in arguments]
        shapes = [(1, 1, 1, *array.shape)[-3:] for array in arrays]
        self.process.stdin.write(json.dumps([function, shapes]).encode() + b"\n")
        self.process.stdin.writelines(array.tobytes() for array in arrays)
        self.process.stdin.flush()
        return float(self.process.stdout.readline())


def first_call(call: Call) -> tuple[Any, Timer, float]:
    """Its result, its timer, and the time that it took."""
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    passes = 1

    def timer() -> float:
        nonlocal passes
        while (total := timeit.timeit(call, number=passes)) < TURN_SECONDS / 2:
            passes = math.ceil(passes * TURN_SECONDS / total)
        return total / passes

    return result, timer, seconds


def least_times(case: Case, rust: Rust | None) -> dict[str, float]:
    timers: dict[str, Timer] = {}
    least: dict[str, float] = {}
    ours, timers["python"], least["python"] = first_call(case.ours)
    for index, call in enumerate(case.peers):
        theirs, timers[f"peer {index}"], least[f"peer {index}"] = first_call(call)
        found, expected = (np.asarray(case.compared(result), float) for result in (ours, theirs))
        error, size = np.linalg.norm(found - expected), np.linalg.norm(expected)
        if found.shape != expected.shape or not error <= case.tolerance * size:
            raise AssertionError(f"{case.function} is {error:g} from peer {index}'s {size:g}")
    used = dict(least)
    for name, function in (("rust", case.function), ("nalgebra", case.nalgebra)):
        if rust and function:
            timers[name] = partial(rust.seconds, function, case.arguments)
            least[name], used[name] = math.inf, 0.0
    for _ in range(TURNS):
        for name, timer in timers.items():
            if used[name] < ENOUGH_SECONDS:
                seconds = timer()
                least[name], used[name] = min(least[name], seconds), used[name] + seconds
    return least


def cell(case: Case | None, rust: Rust | None) -> str:
    """Microseconds from Rust and from Python, and the fastest peer's time over ours."""
    if case is None:
        return ""
    times = least_times(case, rust)
    ours, peers = times["python"], [time for name, time in times.items() if "peer" in name]
    if "nalgebra" in times:
        ours, peers = times["rust"], [times["nalgebra"]]
        del times["python"]
    text = " / ".join(figure(1e6 * times[name]) for name in ("rust", "python") if name in times)
    if peers:
        text += f" **{figure(float(f'{min(peers) / ours:.2g}'))}×**"
    return f"{case.size}: {text}" if case.size else text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--timer", type=Rust, help="the built example; without it, Python alone")
    parser.add_argument("--only", default="", help="a pattern for the rows' names")
    args = parser.parse_args()
    heads, rows = TABLES[args.table]()
    print("function", *heads, sep="\t")
    for name, cases in rows.items():
        if re.search(args.only, name):
            print(name, *(cell(case, args.timer) for case in cases), sep="\t", flush=True)


main()
