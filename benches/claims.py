"""Says where R̄ comes from in finished runs: how Δ, D and C stand as Phase 1 ends, and how they move.

Prints a Markdown table with a row for each run that has a Phase 2.
"""

import argparse
import json
import math
import statistics
from pathlib import Path
from typing import Any

# A pair counts as idle if its D is below this share of the largest.
IDLE = 0.01
HEADER = (
    "run",
    "pairs",
    "C",
    "Δ/D, largest over least",
    "R̄ before",
    "R̄ after",
    "Δ",
    "D",
    "adapted C",
    "R̄ at that",
)


def geometric_change(before: list[float], after: list[float]) -> float:
    return math.exp(statistics.fmean(math.log(b / a) for a, b in zip(before, after, strict=True)))


def row(name: str, first: dict[str, Any], last: dict[str, Any], pairs: list[int]) -> list[str]:
    """The figures of some pairs, between two diagnostics."""
    c = last["c_calibrated"]
    d, delta = (
        [[diagnostic[key][pair] for pair in pairs] for diagnostic in (first, last)]
        for key in ("d", "delta")
    )
    ratios = [[y / x for x, y in zip(*both, strict=True)] for both in zip(d, delta, strict=True)]
    before, after = (statistics.fmean(each) / c for each in ratios)
    return [
        name,
        str(len(pairs)),
        f"{c:.3g}",
        f"{max(ratios[0]) / min(ratios[0]):.1f}",
        f"{before:.2f}",
        f"{after:.2f}",
        f"×{geometric_change(*delta):.2f}",
        f"×{geometric_change(*d):.2f}",
        f"×{last['c'] / c:.2f}",
        f"{after * c / last['c']:.2f}",
    ]


def rows(run: Path) -> list[list[str]]:
    """All pairs, and those that are not idle as Phase 1 ends."""
    with (run / "metrics.jsonl").open() as log:
        records = [json.loads(line) for line in log if '"diagnostic"' in line]
    if not records or records[-1]["phase"] != 2:
        return []
    first = [record for record in records if record["phase"] == 1][-1]["diagnostic"]
    last, every = records[-1]["diagnostic"], list(range(len(first["d"])))
    busy = [pair for pair in every if first["d"][pair] >= IDLE * max(first["d"])]
    return [row(run.name, first, last, every), row("not idle", first, last, busy)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    table = [list(HEADER), ["---"] * len(HEADER)]
    for run in parser.parse_args().runs:
        table += rows(run)
    for cells in table:
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
