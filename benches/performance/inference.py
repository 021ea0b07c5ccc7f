"""The commands that put a trained model to work: encode, diagnose and report."""

import json
import sys
from functools import partial
from typing import Any

import numpy as np

from . import inputs
from .harness import ROOT, Bench, Rows, figure, timed
from .inputs import LARGE, MANY, SMALLEST, USUAL, WIDE
from .rows import HEADS, best, row

# Without the first two, glibc hands each large tensor back to the system, and PyTorch waits for it.
TUNED = {
    "MALLOC_MMAP_THRESHOLD_": str(2**32),
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    "TORCHINDUCTOR_FREEZING": "1",
}
SHIPPED = ROOT / "models" / "dsprites"


def peer(script: str, *arguments: object) -> Any:
    path = ROOT / "benches" / "peers" / script
    return json.loads(timed(sys.executable, "-B", path, *arguments, env=TUNED).output)


def encode(bench: Bench) -> Rows:
    yield HEADS
    run, many = inputs.run(bench, USUAL), inputs.images(bench, 10_000)
    out, expected = bench.scratch / "ours.npz", bench.scratch / "theirs.npz"
    theirs = peer("time_encode.py", run, many, expected)
    for job, options in ("encode", []), ("reconstruct", ["--reconstruct"]):
        name = " ".join(["encode", *options])
        command = partial(bench.lievae, "encode", "--out", out, *options)
        few = best(partial(command, run, "--data", inputs.images(bench, 1000)))
        yield row(f"`{name}`, 1,000 images", few)
        ours = best(partial(command, run, "--data", many))
        with np.load(out) as found, np.load(expected) as wanted:
            for key in set(wanted) & set(found):
                np.testing.assert_allclose(found[key][-999:], wanted[key][-999:], 0, 1e-3, False)
        mode = min(theirs[job], key=theirs[job].get)
        yield row("10,000 images", ours, f"PyTorch, {mode}", theirs[job][mode])
        large = inputs.run(bench, LARGE), "--data", inputs.images(bench, 2500, LARGE.side)
        yield row("2,500 of 128 px", best(partial(command, *large)), "that row", ours.seconds)
    out.unlink()
    expected.unlink()


def diagnose(bench: Bench) -> Rows:
    yield HEADS
    seconds = {}
    for size, count in (SMALLEST, 2000), (USUAL, 50), (USUAL, 500), (WIDE, 200), (MANY, 8):
        run, images = inputs.run(bench, size), inputs.images(bench, count)
        ours = best(partial(bench.lievae, "diagnose", run, "--data", images, "--at-mean"))
        batch = {SMALLEST: 50, MANY: 1}.get(size, 4)
        theirs = peer("time_diagnose.py", run, images, f"--batch={batch}")
        pairs = json.loads(ours.output)["pairs"]
        for key in "d", "delta", "u":
            # PyTorch subtracts nearly equal things in f32, which leaves little of the least pairs.
            # So this only shows that both did the same job.
            floor = 0.01 * np.mean(theirs[key])
            found = [pair[key] for pair in pairs]
            np.testing.assert_allclose(found, theirs[key], 0.05, floor, False)
        job = f"`--at-mean`, {size}, {count:,} images"
        yield row(job, ours, f"PyTorch, batch {batch}", theirs["seconds"])
        seconds[size] = ours.seconds
    run, images = inputs.run(bench, LARGE), inputs.images(bench, 125, LARGE.side)
    ours = bench.lievae("diagnose", run, "--data", images, "--at-mean")
    yield row(f"`--at-mean`, {LARGE}, 125 images", ours, "500 of 64 px", seconds[USUAL])
    yield row("the default, on `models/dsprites`", bench.lievae("diagnose", SHIPPED))


def report(bench: Bench) -> Rows:
    yield [*HEADS, "MB of page"]
    out = bench.scratch / "report"

    def page(job: str, runs: list[object], count: int) -> list[str]:
        option = f"--images={count}"
        ours = bench.lievae("report", *runs, option, "--out", out)
        limit = len(runs) * bench.lievae("diagnose", runs[0], option).seconds
        size = figure((out / "report.html").stat().st_size / 1e6)
        return [*row(f"{job}, {count} images", ours, "`diagnose` of each run", limit), size]

    for size in SMALLEST, USUAL, WIDE, MANY, LARGE:
        yield page(str(size), [inputs.run(bench, size)], 16)
    yield page(f"8 runs of {USUAL}", [inputs.run(bench, USUAL)] * 8, 16)
    yield page("`models/dsprites`", [SHIPPED], 512)
