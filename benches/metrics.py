"""Times DCI beside scikit-learn, or Inception beside PyTorch, and prints a Markdown table.

    python benches/metrics.py dci target/debug/lievae [--points 15000]
    python benches/metrics.py inception target/debug/examples/inception_features [--compile]

Every contender has all cores, and works in the same precision.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent / "peers"))

SHAPES3D = [10, 10, 10, 8, 4, 15]


def time_dci(args: argparse.Namespace, folder: Path) -> None:
    """On 3DShapes' factors and ten imperfect codes. lievae's time is that of the whole command."""
    from joblib import Parallel, delayed

    import sklearn_metrics as peer

    random = np.random.default_rng(0)
    factors = random.integers(SHAPES3D, size=(args.points, len(SHAPES3D)))
    mixing = np.eye(6, 10) + 0.1 * random.normal(size=(6, 10))
    codes = factors / factors.std(0) @ mixing + 0.1 * random.normal(size=(args.points, 10))
    np.save(folder / "codes.npy", codes.astype(np.float32))
    np.save(folder / "factors.npy", factors)

    start = time.perf_counter()
    command = [args.program, "evaluate", "--metrics", "dci", "--json"]
    command += ["--codes", folder / "codes.npy", "--factors", folder / "factors.npy"]
    ours = json.loads(subprocess.check_output(command))
    our_time = time.perf_counter() - start

    split = args.points * 2 // 3
    train, test = (codes[:split], factors[:split]), (codes[split:], factors[split:])
    with Parallel(n_jobs=-1) as parallel:
        parallel(delayed(peer.mean_gap)([[0, 1]]) for _ in range(64))
        start = time.perf_counter()
        longest_first = np.argsort(SHAPES3D)[::-1]
        theirs = peer.dci(parallel(delayed(peer.boost)(train, test, k) for k in longest_first))
        their_time = time.perf_counter() - start

    print(f"| {args.points} points | seconds | ratio | {' | '.join(theirs)} |")
    print("|---" * 6 + "|")
    for name, seconds, scores in [("lievae", our_time, ours), ("scikit-learn", their_time, theirs)]:
        figures = " | ".join(f"{scores[key]:.3f}" for key in theirs)
        print(f"| {name} | {seconds:.3g} | {seconds / our_time:.1f}× | {figures} |")


def time_inception(args: argparse.Namespace, folder: Path) -> None:
    """From 64×64 bytes to features, with the weights loaded. Each time is the least of the rounds."""
    import torch
    from safetensors.torch import load_file

    import torch_inception as peer

    images = np.random.default_rng(0).integers(256, size=(args.images, 64, 64, 3), dtype=np.uint8)
    np.save(folder / "images.npy", images)
    weights = peer.standard_weights()
    command = [args.program, folder / "images.npy", folder / "features.npy", weights]

    model = peer.of_timm(load_file(weights)).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    networks = {"PyTorch, channels last": peer.resizing(model)}
    if args.compile:
        torch._inductor.config.freezing = True
        networks["PyTorch, compiled and frozen"] = torch.compile(peer.resizing(model))
    for network in networks.values():
        peer.features(network, images[:16])

    times: dict[str, list[float]] = {name: [] for name in ["lievae", *networks]}
    for _ in range(args.rounds):
        times["lievae"].append(float(subprocess.check_output(command)))
        for name, network in networks.items():
            start = time.perf_counter()
            expected = peer.features(network, images)
            times[name].append(time.perf_counter() - start)
            np.testing.assert_allclose(np.load(folder / "features.npy"), expected, 0, 1e-3, False)

    print("| Inception | ms an image | ratio |\n|---|---|---|")
    for name, seconds in times.items():
        ratio = min(seconds) / min(times["lievae"])
        print(f"| {name} | {1e3 * min(seconds) / args.images:.1f} | {ratio:.2f}× |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["dci", "inception"])
    parser.add_argument("program", help="lievae for DCI, and the example for Inception")
    parser.add_argument("--points", type=int, default=15_000, help="at most 15,000")
    parser.add_argument("--images", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (time_dci if args.what == "dci" else time_inception)(args, Path(folder))


if __name__ == "__main__":
    main()
