"""The reference library from Rust and from Python, beside its peers.

The package `lie` measures, in a process of its own, since it holds every library to one core.
"""

import os
import sys
from functools import partial

from .harness import ROOT, Bench, Rows, Table, timed


def table(name: str, _: Bench) -> Rows:
    timed("cargo", "build", "--locked", "--release", "-p", "lievae-reference", "--example=timer")
    timer = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "examples" / "timer"
    measured = timed(sys.executable, "-m", f"{__package__}.lie", name, "--timer", timer)
    return (line.split("\t") for line in measured.output.splitlines())


TABLES: dict[str, Table] = {
    f"reference-{name}": partial(table, name) for name in ("matrices", "generators", "lengths")
}
