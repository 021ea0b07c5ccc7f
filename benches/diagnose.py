"""Times `lievae diagnose --at-mean` beside PyTorch's, in f32, and holds the two to each other.

    python benches/diagnose.py target/release/lievae

lievae's time is that of the whole command, with its start, its compilation and its audit. PyTorch's
is that of its loop alone, in the fastest of its modes and batch sizes, which a short trial finds.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

PEER = Path(__file__).parent / "peers" / "time_diagnose.py"
TRIAL_IMAGES = 128
# Generators of about a trained model's size.
SETTINGS = ["--steps=2", "--set=batch=16", "--set=init_scale=0.03", "--precision=f32"]


def call(*command: object) -> Any:
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout)


def enliven(path: Path) -> None:
    """Gives an untrained model latents of the prior's size, so that its exponentials do their work."""
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    weights = load_file(path)
    means = weights["group_encoder.out.bias"].reshape(2, -1)[0]
    means[:] = np.linspace(-2, 2, len(means))
    save_file(weights, path, metadata)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lievae", help="the binary")
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--modes", nargs="+", default=["eager", "compile"])
    parser.add_argument("--batches", nargs="+", default=["2", "4", "8", "16"])
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        run, images, few = (Path(scratch, name) for name in ("run", "images.npy", "few.npy"))
        os.environ["LIEVAE_CACHE"] = str(Path(scratch, "cache"))
        # Without these, glibc hands each large tensor back to the system, and PyTorch waits for it.
        tuned = [f"MALLOC_{name}_THRESHOLD_={2**32}" for name in ("MMAP", "TRIM")]
        blocks = np.random.default_rng(0).integers(0, 256, (args.images, 8, 8, 3), "u1")
        pixels = blocks.repeat(8, 1).repeat(8, 2)
        np.save(images, pixels)
        np.save(few, pixels[:TRIAL_IMAGES])
        lievae = [args.lievae, "--device=cpu", "--json"]
        call(*lievae, "train", "--preset=3dshapes", "--data", few, "--out", run, *SETTINGS)
        enliven(run / "model.safetensors")

        def peer(data: Path, choice: tuple[str, str]) -> Any:
            python = ["env", *tuned, "TORCHINDUCTOR_FREEZING=1", sys.executable]
            return call(*python, PEER, run, data, "--mode", choice[0], "--batch", choice[1])

        choices = [(mode, batch) for mode in args.modes for batch in args.batches]
        if len(choices) > 1:
            choices.sort(key=lambda choice: peer(few, choice)["seconds"])
        start = time.perf_counter()
        ours = call(*lievae, "diagnose", run, "--data", images, "--at-mean")
        seconds = time.perf_counter() - start
        theirs = peer(images, choices[0])

    mode, batch = choices[0]
    print(f"{args.images} images, {len(ours['pairs'])} pairs: lievae {seconds:.1f} s")
    print(f"PyTorch ({mode}, batch {batch}) {theirs['seconds']:.1f} s")
    print(f"ratio {theirs['seconds'] / seconds:.2f}×")
    gaps = [
        np.max(np.abs(np.array([pair[name] for pair in ours["pairs"]]) / theirs[name] - 1))
        for name in ("d", "delta", "u")
    ]
    print("largest relative gaps in D, Δ and U:", *(f"{gap:.1e}" for gap in gaps))
    # PyTorch subtracts nearly equal things in f32, so this only shows that both did the same job.
    return int(not all(gap < 0.05 for gap in gaps))


if __name__ == "__main__":
    sys.exit(main())
