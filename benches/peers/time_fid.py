"""`lievae evaluate --fid` in PyTorch and NumPy.

    python benches/peers/time_fid.py first.npy second.npy

It prints JSON: the FID, and the seconds from bytes to features in each mode, after a first batch has
warmed up and compiled everything.
"""

import json
import sys
import time

import numpy as np
import torch
from safetensors.torch import load_file

import torch_inception as inception


def distance(first: np.ndarray, second: np.ndarray) -> float:
    """With Σ = AᵀA, the trace of the root is the sum of the singular values of A₁A₂ᵀ."""
    a, b = ((x - x.mean(0)) / np.sqrt(len(x) - 1) for x in (first, second))
    apart = np.square(first.mean(0) - second.mean(0)).sum()
    return float(apart + (a * a).sum() + (b * b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc"))


def main() -> None:
    sides = [np.load(path) for path in sys.argv[1:]]
    model = inception.of_timm(load_file(inception.standard_weights()))
    eager = inception.resizing(model.to(memory_format=torch.channels_last))  # type: ignore[call-overload]
    seconds = {}
    for mode, network in ("eager", eager), ("compiled", torch.compile(eager)):
        inception.features(network, sides[0][:16])
        start = time.perf_counter()
        features = [inception.features(network, side).astype(float) for side in sides]
        seconds[mode] = time.perf_counter() - start
    print(json.dumps({"fid": distance(*features), "seconds": seconds}))


if __name__ == "__main__":
    main()
