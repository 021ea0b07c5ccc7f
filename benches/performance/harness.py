"""What the tables share: the program under test, and the timing of a process."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Timed(NamedTuple):
    seconds: float
    peak_mib: float
    output: str


def timed(*command: object, env: Mapping[str, str] = {}) -> Timed:
    """Runs a whole process, which must succeed.

    GNU time starts it, since the peak that Linux reports for a child of ours includes our own.
    """
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "--format=\n%M", *map(str, command)],
        capture_output=True,
        text=True,
        check=False,
        cwd=ROOT,
        env={**os.environ, **env},
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return Timed(seconds, int(done.stderr.split()[-1]) / 1024, done.stdout)


class Bench:
    def __init__(self, program: Path | None, scratch: Path) -> None:
        self._program = program
        self.scratch = scratch.resolve()
        self.scratch.mkdir(parents=True, exist_ok=True)

    @cached_property
    def program(self) -> Path:
        if self._program:
            return self._program.resolve()
        timed("cargo", "build", "--locked", "--bin=lievae")
        return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "lievae"

    def lievae(self, *arguments: object, env: Mapping[str, str] = {}) -> Timed:
        """One command on the CPU, with a cache of its own. Its output is JSON."""
        cache = {"LIEVAE_CACHE": str(self.scratch / "cache")}
        return timed(self.program, "--device=cpu", "--json", *arguments, env={**cache, **env})


# A table yields its heads, and then each row as it is measured.
Rows = Iterator[list[str]]
Table = Callable[[Bench], Rows]


def figure(value: float) -> str:
    """Three significant digits, and no exponent."""
    return f"{float(f'{value:.3g}'):,.12g}"


def ratio(theirs: float, ours: float) -> str:
    return f"{figure(theirs / ours)}×"
