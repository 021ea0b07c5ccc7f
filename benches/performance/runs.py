"""What surrounds the steps of training: its start, its saves, its log, and sweeps."""

import json
import os
import re
import shutil
from functools import partial
from pathlib import Path

import orjson
from safetensors.numpy import load_file, save_file

from . import inputs
from .harness import Bench, Rows, Timed, timed
from .rows import HEADS, best, clocked, row

LINES = 1_000_000
SAVES = 20
TINY = inputs.Size(n=4, d=10, side=16)
SAVED = ["model.safetensors", "checkpoint.safetensors"]


def table(bench: Bench) -> Rows:
    yield HEADS
    nothing = "a process that does nothing", best(lambda: timed("true")).seconds
    yield row("`--help`", best(lambda: bench.lievae("--help")), *nothing)
    yield row("`completions`", best(lambda: bench.lievae("completions", "bash")), *nothing)
    yield row("`selfcheck`", bench.lievae("selfcheck"))
    yield from saves(bench)
    yield from long_log(bench)
    yield from sweeps(bench)


def saves(bench: Bench) -> Rows:
    for size in inputs.SMALLEST, inputs.USUAL, inputs.WIDE:
        run = inputs.folder(bench, size)
        yield row(f"`train` of 2 steps, {size}", inputs.train(bench, size, run))
        ours = best(partial(bench.lievae, "train", "--resume", run))
        theirs = sum(clocked(load_file, run / name) for name in SAVED)
        yield row("`--resume` of it, finished", ours, "safetensors loads its state", theirs)

    # This model has no audit, whose time would hide that of the saves.
    run, large = bench.scratch / "saves", ["model=beta-vae", "hidden=1024"]
    often, seldom = (
        inputs.train(bench, inputs.USUAL, run, *large, f"checkpoint_every={every}", steps=SAVES + 1)
        for every in (1, 1000)
    )
    states = [load_file(run / name) for name in SAVED]

    def save() -> None:
        for name, state in zip(SAVED, states):
            save_file(state, run / "draft")
            with (run / "draft").open() as file:
                os.fsync(file.fileno())
            (run / "draft").replace(run / name)

    ours = often._replace(seconds=(often.seconds - seldom.seconds) / SAVES)
    megabytes = sum((run / name).stat().st_size for name in SAVED) / 1e6
    yield row(
        f"one save of {megabytes:.0f} MB", ours, "safetensors saves and syncs it", clocked(save)
    )


def lengthen(run: Path) -> None:
    """Makes a short run pass for one of `LINES` steps, with a diagnostic at every 200th."""
    for name in SAVED:
        header = json.loads(inputs.metadata(run / name)["lievae"])
        settings = re.sub(r"(?m)^steps = .*", f"steps = {LINES}", header["settings"])
        header |= {"format": 1, "crc32": None, "step": LINES, "settings": settings}
        save_file(load_file(run / name), run / name, {"lievae": json.dumps(header)})
    (run / "config.toml").write_text(settings)
    (run / "events.out.tfevents.lievae").unlink()
    measured = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    plain = {key: value for key, value in measured.items() if key != "diagnostic"}
    with (run / "metrics.jsonl").open("wb") as log:
        for step in range(1, LINES + 1):
            line = plain if step % 200 else measured
            line["step"] = step
            log.write(orjson.dumps(line) + b"\n")
        os.fsync(log.fileno())


def long_log(bench: Bench) -> Rows:
    run = bench.scratch / "long"
    inputs.train(bench, TINY, run)
    lengthen(run)

    def parse() -> None:
        with (run / "metrics.jsonl").open("rb") as log:
            assert sum(orjson.loads(line)["step"] > 0 for line in log) == LINES

    parsed, steps = ("orjson parses the log", clocked(parse)), LINES

    def resume(more: int) -> Timed:
        nonlocal steps
        steps += more
        done = bench.lievae("train", "--resume", run, f"--steps={steps}")
        assert json.loads(done.output)["steps"] == steps
        return done

    few = run, "--images=16"
    yield row(f"{LINES:,} lines of log: `--resume`, finished", best(lambda: resume(0)), *parsed)
    yield row("`diagnose`", best(lambda: bench.lievae("diagnose", *few)), *parsed)
    yield row("`report`", best(lambda: bench.lievae("report", *few)), *parsed)
    # A run that ends writes its report, which for so long a run measures more images.
    ours, report = resume(1), best(lambda: bench.lievae("report", run)).seconds
    both = "that, and its `report`", parsed[1] + report
    yield row("`--resume` for a step, with every TensorBoard event to make", ours, *both)
    yield row("`--resume` for a step", best(lambda: resume(1)), *both)
    shutil.rmtree(run)


def sweeps(bench: Bench) -> Rows:
    file, out = bench.scratch / "sweep.toml", bench.scratch / "sweep"
    shutil.rmtree(out, ignore_errors=True)

    def sweep(seeds: int, option: str) -> Timed:
        data = json.dumps(str(inputs.images(bench, 256, TINY.side)))
        settings = f"preset = 'images'\ndata = {data}\nsteps = 2"
        file.write_text(f"seeds = {list(range(seeds))}\n[settings]\n{settings}")
        done = bench.lievae("sweep", file, "--out", out, option)
        assert json.loads(done.output)["finished"] == seeds
        return done

    def by_hand(asked: Path) -> float:
        run = out / f"again-{asked.parent.name}"
        trained = bench.lievae("train", "--config", asked, "--out", run)
        return trained.seconds + bench.lievae("evaluate", run).seconds

    ours = sweep(4, "--jobs=1")
    theirs = sum(by_hand(asked) for asked in list(out.glob("*/asked.toml")))
    yield row("`sweep` of 4 tiny runs, in turn", ours, "their `train` and `evaluate`", theirs)

    first = next(out.glob("*_seed0/asked.toml")).parent
    asked, scores = ((first / name).read_text() for name in ("asked.toml", "scores.json"))
    small = 0.0
    for seeds in 1000, 10_000:
        for seed in range(4, seeds):
            run = out / first.name.replace("seed0", f"seed{seed}")
            run.mkdir(exist_ok=True)
            (run / "asked.toml").write_text(asked.replace("\nseed = 0\n", f"\nseed = {seed}\n"))
            (run / "scores.json").write_text(scores)
        ours = best(partial(sweep, seeds, "--table"))
        yield row(f"`sweep --table` of {seeds:,} runs", ours, "10 × that" if small else "", small)
        small = 10 * ours.seconds
