"""Made-up images and runs for the commands. Each is made once in the scratch folder."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from .harness import Bench, Timed


class Size(NamedTuple):
    """A model of the `3dshapes` preset."""

    n: int = 20
    d: int = 10
    side: int = 64

    def __str__(self) -> str:
        return f"n = {self.n}, d = {self.d}" + (f", {self.side} px" if self.side != 64 else "")


USUAL, SMALLEST = Size(), Size(n=2, d=2)
WIDE, MANY, LARGE = Size(n=50), Size(d=64), Size(side=128)


def images(bench: Bench, count: int, side: int = 64) -> Path:
    """An npy file of images that each have 8×8 blocks of colour. It is in the cache too."""
    path = bench.scratch / f"blocks-{count}-{side}.npy"
    if not path.exists():
        blocks = np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), "u1")
        np.save(path, blocks.repeat(side // 8, 1).repeat(side // 8, 2))
    bench.lievae("data", "inspect", path)
    return path


def train(bench: Bench, size: Size, out: Path, *more: str, steps: int = 2) -> Timed:
    """A few steps in f32, from generators of about a trained model's size."""
    shutil.rmtree(out, ignore_errors=True)
    settings = [
        f"n={size.n}",
        f"d={size.d}",
        "batch=16",
        "init_scale=0.03",
        "hinge_pairs=45",
        *more,
    ]
    options = ["--preset=3dshapes", "--precision=f32", f"--steps={steps}", "--out", out]
    data = images(bench, 256, size.side)
    return bench.lievae("train", *options, "--data", data, *(f"--set={each}" for each in settings))


def folder(bench: Bench, size: Size) -> Path:
    return bench.scratch / "run-{}-{}-{}".format(*size)


def run(bench: Bench, size: Size) -> Path:
    """A run with latents of the prior's size, so that its exponentials do their work."""
    model = folder(bench, size) / "model.safetensors"
    if not model.exists():
        train(bench, size, model.parent)
    weights = load_file(model)
    means = weights["group_encoder.out.bias"].reshape(2, -1)[0]
    if means[0] != -2:
        means[:] = np.linspace(-2, 2, len(means))
        save_file(weights, model, metadata(model))
    return model.parent


def metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "numpy") as file:
        return file.metadata()
