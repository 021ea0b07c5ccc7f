"""Whole trainings: the example, and a short run in each precision."""

import json
import statistics
import tempfile
from pathlib import Path

from .harness import ROOT, Bench, Rows, Table, figure, timed

SEEDS = 1, 2, 3


def example(bench: Bench) -> Rows:
    yield ["job", "seconds", "MiB"]
    built = timed("cargo", "build", "--locked", "--example=train_3dshapes", "--message-format=json")
    *_, program = filter(None, (json.loads(x).get("executable") for x in built.output.splitlines()))
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        done = timed("env", f"--chdir={folder}", program)
    yield ["`examples/train_3dshapes.rs`, with its report", *map(figure, done[:2])]


def precisions(bench: Bench) -> Rows:
    yield ["precision", "seconds", "loss, over the last 300 steps", "calibrated C", "R̄ at it"]
    for precision in "f32", "bf16":
        runs = []
        for seed in SEEDS:
            with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
                options = [f"--precision={precision}", f"--seed={seed}", f"--out={folder}"]
                done = bench.lievae("train", "--config", ROOT / "benches" / "short.toml", *options)
                log = Path(folder, "metrics.jsonl").read_text("utf-8").splitlines()
            loss = statistics.mean(json.loads(line)["loss"] for line in log[-300:])
            summary = json.loads(done.output)
            runs.append([done.seconds, loss, summary["c_calibrated"], summary["r_bar_calibrated"]])
        yield [precision, *(", ".join(map(figure, column)) for column in zip(*runs))]


TABLES: dict[str, Table] = {"example": example, "precisions": precisions}
