"""Holds lievae's metrics to scikit-learn, SciPy, timm and pytorch-fid.

    python tests/metrics/agreement.py factors target/debug/lievae
    python tests/metrics/agreement.py inception target/debug/lievae

`factors` needs scikit-learn. `inception` needs timm and pytorch-fid, downloads the weights, and runs the
example `inception_features` that lies beside the binary. With --write, each stores the peers' values for
`cargo test`, which makes the same inputs.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "benches" / "peers"))


def uniform(seed: int, *shape: int) -> np.ndarray:
    """SplitMix64 on [0, 1), as `uniform` in main.rs."""
    z = (np.arange(np.prod(shape), dtype=np.uint64) + (seed << 32)) * 0x9E3779B97F4A7C15
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return ((z ^ z >> 31) >> 40).reshape(shape) / 2**24


def drawn_order(count: int) -> list[int]:
    """The order in which lievae draws points with seed 0: a shuffle by Philox4x32-10."""
    order, low = list(range(count)), 2**32 - 1
    for place in range(count):
        a, b, c, d, key = place // 2, zlib.crc32(b"points"), 0, 0, (0, 0)
        for _ in range(10):
            p, q = a * 0xD2511F53, c * 0xCD9E8D57
            a, b, c, d = q >> 32 ^ b ^ key[0], q & low, p >> 32 ^ d ^ key[1], p & low
            key = (key[0] + 0x9E3779B9 & low, key[1] + 0xBB67AE85 & low)
        word = c << 32 | d if place % 2 else a << 32 | b
        other = place + (word * (count - place) >> 64)
        order[place], order[other] = order[other], order[place]
    return order


class Checks:
    def __init__(self, lievae: Path, folder: Path) -> None:
        self.lievae, self.folder, self.failed = lievae, folder, 0
        self.stored: dict[str, object] = {}

    def evaluate(self, *arguments: object) -> dict[str, float]:
        command = [str(part) for part in (self.lievae, "evaluate", "--json", *arguments)]
        return json.loads(subprocess.check_output(command, cwd=self.folder))

    def expect(self, name: str, error: float, tolerance: float) -> None:
        holds = error <= tolerance
        self.failed += not holds
        print(f"{'ok' if holds else 'FAILED':7}{name:58}off by {error:.1e} of {tolerance:.1e}")


def imperfect(points: int, mixing: float) -> tuple[np.ndarray, ...]:
    """Factors, mu, logvar and logits, as `imperfect` in peers.rs."""
    factors = (uniform(1, points, 4) * [2, 3, 5, 8]).astype(int)
    weights = np.eye(4, 6) + mixing * (uniform(2, 4, 6) - 0.5)
    mu = factors / [2, 3, 5, 8] @ weights + mixing * (uniform(3, points, 6) - 0.5) / 2
    mu[:, 4] *= 0.08 / mu[:, 4].std()
    logits = np.eye(3)[factors[:, 1]] + 1.2 * uniform(4, points, 3)
    return factors, (4 * mu).astype(np.float32) / [1, 1, 1, 1, 4, 1], np.full(mu.shape, -1), logits


def check_factors(checks: Checks) -> None:
    import sklearn_metrics as peer

    def compare(case: str, ours: dict[str, float], theirs: dict[str, tuple[float, float]]) -> None:
        checks.stored[case] = theirs
        for key, (value, tolerance) in theirs.items():
            checks.expect(f"{case}: {key} = {value:.4f}", abs(ours[key] - value), tolerance)

    def within(tolerance: float, scores: dict[str, float]) -> dict[str, tuple[float, float]]:
        return {key: (value, tolerance) for key, value in scores.items()}

    def saved(points: int, mixing: float) -> tuple[np.ndarray, ...]:
        factors, mu, logvar, logits = imperfect(points, mixing)
        np.savez(checks.folder / "all.npz", factors=factors, mu=mu, logvar=logvar, logits=logits)
        return factors, mu, logvar, logits.argmax(1)

    files = ["--codes", "all.npz", "--factors", "all.npz"]
    # On lievae's own split, only rounding, and the order of ties between splits, can differ.
    for mixing in [0.25, 1.0]:
        factors, mu, _, category = saved(1800, mixing)
        parts = np.split(drawn_order(1800), [1200])
        train, test = ((mu[part], factors[part]) for part in parts)
        theirs = within(1e-9, peer.mig(train) | peer.sap(train, test))
        theirs |= within(
            1e-9, peer.categories(*((category[part], factors[part]) for part in parts))
        )
        theirs |= within(5e-3, peer.dci([peer.boost(train, test, k) for k in range(4)]))
        compare(f"same split, mixing {mixing}", checks.evaluate(*files), theirs)

    # The votes are drawn apart, so these agree to four standard errors of a difference of shares.
    def of_votes(votes: int, scores: dict[str, float]) -> dict[str, tuple[float, float]]:
        return {key: (p, 4 * np.sqrt(2 * p * (1 - p) / votes)) for key, p in scores.items()}

    factors, mu, logvar, category = saved(60_000, 2.5)
    theirs = of_votes(5000, peer.beta_vae((mu, factors)))
    compare("votes", checks.evaluate(*files, "--metrics", "beta_vae"), theirs)
    for protocol in peer.PROTOCOLS:
        # CFASL's 100 points for the overall variance matter more than its votes, so seeds are averaged.
        seeds = range(20 if protocol == "cfasl" else 1)
        options = [*files, "--metrics", "fvm", "--fvm-protocol", protocol, "--seed"]
        runs = [peer.fvm((mu, factors), logvar, category, protocol, seed) for seed in seeds]
        own = [checks.evaluate(*options, seed) for seed in seeds]
        ours, means = ({k: fmean(run[k] for run in of) for k in runs[0]} for of in (own, runs))
        theirs = of_votes(5000, means)
        if len(seeds) > 1:
            errors = {k: stdev(run[k] for run in runs) for k in means}
            theirs = {k: (means[k], 4 * errors[k] * np.sqrt(2 / len(seeds))) for k in means}
        compare(f"votes, {protocol}", ours, theirs)


def frechet(a: np.ndarray, b: np.ndarray) -> float:
    from scipy.linalg import sqrtm

    a, b = a.astype(float), b.astype(float)
    s, t = np.cov(a, rowvar=False), np.cov(b, rowvar=False)
    return ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(s + t - 2 * sqrtm(s @ t)).real


def pictures(seed: int, count: int, *shape: int) -> np.ndarray:
    return (uniform(seed, count, *shape) * 256).astype(np.uint8)


def check_inception(checks: Checks) -> None:
    import torch
    from safetensors.torch import load_file, save_file

    import torch_inception as peer

    def compare(case: str, network: peer.Network, weights: str, images: np.ndarray) -> np.ndarray:
        np.save(checks.folder / "images.npy", images)
        example = checks.lievae.parent / "examples" / "inception_features"
        subprocess.check_output([example, "images.npy", "out.npy", weights], cwd=checks.folder)
        expected = peer.features(network, images)
        error = abs(np.load(checks.folder / "out.npy") - expected).max()
        checks.expect(f"{case}, {images.shape}, up to {expected.max():.1f}", error, 1e-3)
        return expected

    standard = peer.standard_weights()
    real = load_file(standard)
    timm = peer.resizing(peer.of_timm(real))
    for size in [(5, 64, 64, 3), (2, 28, 28, 1), (1, 299, 299, 3), (2, 400, 130, 3)]:
        compare("timm", timm, standard, pictures(1, *size))

    # Flat patches with sharp edges, as the data sets have, are the hardest for Winograd's rounding.
    sides = [
        pictures(seed, 24, 4 * seed, 4, 3).repeat(16 // seed, 1).repeat(16, 2) for seed in (1, 2)
    ]
    expected = frechet(*(compare("timm", timm, standard, side) for side in sides))
    for name, side in zip("ab", sides):
        np.save(checks.folder / f"{name}.npy", side)
    found = checks.evaluate("--fid", "a.npy", "b.npy")["fid"]
    # Of 2,048 zero eigenvalues, sqrtm gets each root only to √ε of the largest.
    checks.expect(f"FID by timm and SciPy = {expected:.3f}", abs(found / expected - 1), 1e-4)
    checks.expect("FID against itself", checks.evaluate("--fid", "a.npy", "a.npy")["fid"], 0)

    # Random weights, as `weights` in fid.rs.
    shapes = {
        n.removesuffix(".conv.weight"): list(w.shape) for n, w in real.items() if ".conv." in n
    }
    shapes = {name: shape for name, shape in sorted(shapes.items()) if "Aux" not in name}
    weights = {}
    for k, (name, shape) in enumerate(shapes.items()):
        bound = 0.9 * np.sqrt(6 / np.prod(shape[1:]))
        weights[f"{name}.conv.weight"] = (2 * uniform(k, *shape) - 1) * bound
        parts = {"weight": 0.5, "bias": -0.5, "running_mean": -0.5, "running_var": 0.5}
        for j, (part, offset) in enumerate(parts.items(), 1):
            weights[f"{name}.bn.{part}"] = uniform(100 * j + k, shape[0]) + offset
    state = {name: torch.tensor(array, dtype=torch.float32) for name, array in weights.items()}
    state |= {f"{name}.bn.num_batches_tracked": torch.tensor(0) for name in shapes}
    checks.stored["layers"] = {name: " ".join(map(str, shape)) for name, shape in shapes.items()}
    for variant, classes in [("torchvision", 1000), ("pytorch-fid", 1008)]:
        state |= {"fc.weight": torch.zeros(classes, 2048), "fc.bias": torch.zeros(classes)}
        save_file(state, checks.folder / "random.safetensors")
        network = (
            peer.of_pytorch_fid(state) if classes == 1008 else peer.resizing(peer.of_timm(state))
        )
        features = compare(
            f"random {variant}", network, "random.safetensors", pictures(7, 2, 9, 14, 3)
        )
        checks.stored[variant] = [round(float(x), 5) for x in features.flatten()[::67]]

    # Tall, square and wide: the covariances are regular in the first case alone.
    checks.stored["distances"] = [
        [n, m, d, frechet(uniform(1, n, d) * np.arange(1, d + 1), uniform(2, m, d) ** 2 * d)]
        for n, m, d in [(900, 500, 40), (40, 41, 40), (12, 300, 40)]
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["factors", "inception"])
    parser.add_argument("lievae", type=Path, help="the binary")
    parser.add_argument("--write", action="store_true", help="store the peers' values")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LIEVAE_CACHE"] = folder
        checks = Checks(args.lievae.resolve(), Path(folder))
        (check_factors if args.what == "factors" else check_inception)(checks)
    if args.write:
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in checks.stored.items()]
        (HERE / f"{args.what}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return int(checks.failed > 0)


if __name__ == "__main__":
    sys.exit(main())
