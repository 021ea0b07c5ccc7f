"""`evaluate`: the factor metrics beside scikit-learn, and FID beside PyTorch."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from . import inputs
from .harness import ROOT, Bench, Rows, Timed
from .inference import SHIPPED
from .inference import peer as script
from .rows import HEADS, best, row

sys.path.insert(0, str(ROOT / "benches" / "peers"))
import sklearn_metrics as peer

SHAPES3D = [10, 10, 10, 8, 4, 15]


def imperfect(points: int, width: int) -> peer.Part:
    """Codes that mix 3DShapes' factors, and those factors."""
    random = np.random.default_rng(0)
    factors = random.integers(SHAPES3D, size=(points, len(SHAPES3D)))
    mixing = np.eye(len(SHAPES3D), width) + 0.1 * random.normal(size=(len(SHAPES3D), width))
    codes = factors / factors.std(0) @ mixing + 0.1 * random.normal(size=(points, width))
    return codes.astype(np.float32), factors


def factors(bench: Bench) -> Rows:
    yield HEADS

    def score(data: peer.Part, *options: str) -> Timed:
        for name, array in zip(["codes", "factors"], data):
            np.save(bench.scratch / f"{name}.npy", array)
            options += (f"--{name}={bench.scratch / name}.npy",)
        return best(partial(bench.lievae, "evaluate", *options))

    def parts(data: peer.Part) -> tuple[peer.Part, peer.Part]:
        split = len(data[0]) * 2 // 3
        return (data[0][:split], data[1][:split]), (data[0][split:], data[1][split:])

    def fvm(data: peer.Part) -> peer.Scores:
        with np.errstate(invalid="ignore"):
            return peer.fvm(data, data[0], 0 * data[1][:, 0], "disentanglement_lib")

    def dci(data: peer.Part) -> peer.Scores:
        longest_first = np.argsort(SHAPES3D)[::-1]
        return peer.dci(parallel(delayed(peer.boost)(*parts(data), k) for k in longest_first))

    cases: list[tuple[str, int, Callable[[peer.Part], peer.Scores]]] = [
        ("fvm", 15_000, fvm),
        ("beta_vae", 15_000, peer.beta_vae),
        ("mig", 15_000, lambda data: peer.mig(parts(data)[0])),
        ("sap", 15_000, lambda data: peer.sap(*parts(data))),
        ("dci", 1500, dci),
    ]
    with Parallel(n_jobs=-1) as parallel:
        parallel(delayed(peer.mean_gap)([[0, 1]]) for _ in range(64))
        for metric, points, other in cases:
            data = imperfect(points, 10)
            ours, start = score(data, f"--metrics={metric}"), time.perf_counter()
            theirs = other(data)
            seconds, found = time.perf_counter() - start, json.loads(ours.output)
            # The two draw other points. tests/metrics/agreement.py has the strict check.
            assert all(abs(found[key] - theirs[key]) < 0.05 for key in theirs), (found, theirs)
            job = f"`--codes`, `{metric}`, {points:,} points"
            yield row(job, ours, "NumPy and scikit-learn", seconds)

    usual = score(imperfect(15_000, 10))
    yield row("`--codes`, all five, 15,000 points", usual)
    yield row("150,000 points", score(imperfect(150_000, 10)), "10 × that", 10 * usual.seconds)
    yield row("15,000 of 64 codes", score(imperfect(15_000, 64)), "6.4 × that", 6.4 * usual.seconds)

    run, images = inputs.run(bench, inputs.USUAL), inputs.images(bench, 10_000)
    yield row("`recon`, 10,000 images", bench.lievae("evaluate", run, "--data", images))
    yield row("the default, on `models/dsprites`", bench.lievae("evaluate", SHIPPED))


def fid(bench: Bench) -> Rows:
    """It downloads Inception's weights, and takes PyTorch a minute to compile."""
    yield HEADS
    count, sides = 96, [bench.scratch / "first.npy", bench.scratch / "second.npy"]
    images = np.load(inputs.images(bench, 2 * count))
    for side, own in zip(sides, [images[:count], images[count:] // 2]):
        np.save(side, own)
    theirs = script("time_fid.py", *sides)
    start, ours = (
        best(partial(bench.lievae, "evaluate", "--fid", *sides, f"--fid-images={most}"))
        for most in (8, count)
    )
    np.testing.assert_allclose(json.loads(ours.output)["fid"], theirs["fid"], 1e-4, 0, False)
    yield row("`--fid`, 8 images a side", start)
    each = ours._replace(seconds=(ours.seconds - start.seconds) / (2 * (count - 8)))
    for mode, seconds in theirs["seconds"].items():
        yield row("each further image", each, f"PyTorch, {mode}", seconds / (2 * count))
