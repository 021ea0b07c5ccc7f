"""A command beside its peer or its limit, as a row of a table."""

import time
from collections.abc import Callable

from .harness import Timed, figure, ratio

HEADS = ["job", "seconds", "MiB", "beside", "seconds", "ratio"]


def best(run: Callable[[], Timed]) -> Timed:
    """The fastest of three runs, or of as many as begin within two seconds."""
    runs: list[Timed] = []
    while len(runs) < 3 and sum(each.seconds for each in runs) < 2:
        runs.append(run())
    return min(runs)


def clocked(work: Callable[..., object], *arguments: object) -> float:
    """The seconds of a peer's work in this process, chosen as by `best`."""

    def run() -> Timed:
        start = time.perf_counter()
        work(*arguments)
        return Timed(time.perf_counter() - start, 0, "")

    return best(run).seconds


def row(job: str, ours: Timed, beside: str = "", seconds: float = 0) -> list[str]:
    other = [beside, figure(seconds), ratio(seconds, ours.seconds)] if beside else [""] * 3
    return [job, figure(ours.seconds), figure(round(ours.peak_mib)), *other]
