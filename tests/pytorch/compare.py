"""Holds ten training steps of lievae to PyTorch, element by element.

    python tests/pytorch/compare.py [--write-fixtures]

From the same weights, images and noise it compares every loss term of every step, every gradient
of the first, and the weights and running means after the last. The standard is PyTorch in float64.
A tolerance is twice the furthest that PyTorch itself strays from that in float32, over several
runs from weights that are shaken by the rounding of a long sum. lievae has no say in it.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.insert(0, str(ROOT / "benches" / "peers"))

from torch_model import PRESETS, Model, hinge

ROUNDOFF = 2.0**-24
# The longest sums within a layer have 1,600 terms, and err by about the root of that many roundings.
SHAKE = 40 * ROUNDOFF
RUNS = 8
LEARNING_RATE = 2e-4
DECAY = 0.95
TERMS = ("recon", "consistency", "kl", "mi", "usage", "rec_shape", "shape_sep", "hinge", "loss")
KEPT = ("generators", "embedding.table", "conv.0.weight", "deconv.1.weight", "out.bias")

Quantities = dict[str, Tensor]


class Trace:
    """What `write_traces` in tests/pytorch.rs left in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.weights = load_file(folder / "model.safetensors")
        self.start = load_file(folder / "start.safetensors")
        self.records = json.loads((folder / "records.json").read_text())
        with safe_open(folder / "start.safetensors", "pt") as file:
            self.header = json.loads(file.metadata()["lievae"])
        ours = tomllib.loads(self.header["settings"])
        self.settings = dataclasses.replace(
            PRESETS[ours["preset"]], batch=ours["batch"], lambda_unc=ours["lambda_unc"]
        )

    def lievae(self) -> Quantities:
        first, last = (load_file(self.folder / f"{name}.safetensors") for name in ("first", "last"))
        found: Quantities = {}
        for step, record in enumerate(self.records, 1):
            found |= {f"{t} {step}": torch.tensor(record[t]) for t in TERMS if t in record}
        for name, weight in self.weights.items():
            # From zero, Adam's first moment is a tenth of the gradient.
            found[f"gradient {name}"] = 10 * first[f"state.adam.m.{name}"].double()
            found[f"change {name}"] = last[name].double() - weight
        return found | {
            f"mean {k}": last[n] for k in ("d", "delta") if (n := f"state.mean.{k}") in last
        }

    def pytorch(self, dtype: torch.dtype, shake: float) -> Quantities:
        s, calibration = self.settings, self.header["training"]["calibration"]
        model = Model(s)
        model.load_state_dict(self.weights, strict=True)
        model.to(dtype)
        optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE)
        for p in model.parameters():
            p.data *= 1 + shake * (2 * torch.rand_like(p) - 1)
            optimizer.state[p] = {
                "step": torch.tensor(float(self.header["step"])),
                "exp_avg": torch.zeros_like(p),
                "exp_avg_sq": torch.zeros_like(p),
            }
        before = {name: p.detach().clone() for name, p in model.named_parameters()}
        means = {k: self.given(f"mean.{k}", dtype) for k in ("d", "delta") if calibration}
        samples = max(1, s.batch // math.comb(s.d, 2)) if calibration else 0

        found: Quantities = {}
        for step in range(1, len(self.records) + 1):
            x, normal, gumbel, coin = (
                self.given(f"{name}.{step}", dtype)
                for name in ("x", "normal", "gumbel", "use_g_hat")
            )
            out = model(x, normal, gumbel, coin > 0, samples)
            if calibration:
                d, delta = out["D"], out["Delta"]
                for k, estimate in (("d", d), ("delta", delta)):
                    means[k] = DECAY * means[k] + (1 - DECAY) * estimate.detach()
                out["hinge"] = hinge(calibration["adapted"], d, delta, means["d"], means["delta"])
                out["loss"] = out["loss"] + s.lambda_unc * out["hinge"]
            optimizer.zero_grad()
            out["loss"].backward()
            found |= {f"{term} {step}": out[term].detach() for term in TERMS if term in out}
            for name, p in model.named_parameters():
                assert p.grad is not None
                found.setdefault(f"gradient {name}", p.grad)
            optimizer.step()
        for name, p in model.named_parameters():
            found[f"change {name}"] = p.detach().double() - before[name]
        return found | {f"mean {k}": mean for k, mean in means.items()}

    def given(self, name: str, dtype: torch.dtype) -> Tensor:
        return self.start[f"state.{name}"].to(dtype)


def distance(a: Tensor, b: Tensor) -> float:
    assert a.shape == b.shape
    return float((a.double() - b).norm())


def is_fixture(name: str) -> bool:
    kind, which = name.split()
    return kind == "loss" or which == "1" or which.endswith(KEPT)


def compare(trace: Trace) -> tuple[bool, dict[str, list[float]]]:
    """Prints the worst of each kind of quantity. Returns whether all agree, and the fixtures."""
    found, exact = trace.lievae(), trace.pytorch(torch.float64, 0)
    assert found.keys() == exact.keys()
    runs = [trace.pytorch(torch.float32, SHAKE * (run > 0)) for run in range(RUNS)]
    passed, fixtures = True, {}
    worst: dict[str, Tensor] = {}
    for name, value in exact.items():
        error, size = distance(found[name], value), float(value.norm())
        strays = torch.tensor([distance(run[name], value) for run in runs])
        tolerance = 2 * float(strays.max()) + SHAKE * size
        if not error <= tolerance < math.inf:
            passed = False
            print(f"FAILED: {name} is off by {error:.1e} in {size:.1e}; {tolerance:.1e} is allowed")
        if is_fixture(name):
            fixtures[name] = [size if value.dim() else float(value), float(f"{tolerance:.2e}")]
        kind, which = name.split()
        if kind in TERMS:
            kind = "terms of step 1" if which == "1" else "later terms"
        row = torch.tensor([error / size, float(strays[0]) / size, error / tolerance])
        worst[kind] = worst.get(kind, row).maximum(row)
    for kind, (ours, theirs, share) in worst.items():
        print(f"{trace.folder.name:12}{kind:18}{ours:10.1e}{theirs:14.1e}{share:14.0%}")
    return passed, fixtures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write-fixtures", action="store_true")
    args = parser.parse_args()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as root:
        command = ["cargo", "test", "--quiet", "--test", "pytorch", "--", "--ignored"]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"LIEVAE_TRACES": root}, check=True)
        print(f"The largest relative errors against PyTorch {torch.__version__} in float64:")
        print(f"{'':30}{'lievae':>10}{'PyTorch f32':>14}{'of tolerance':>14}")
        results = {folder.name: compare(Trace(folder)) for folder in sorted(Path(root).iterdir())}
    if args.write_fixtures:
        cases = (
            f'"{case}": {json.dumps(fixtures)}'.replace("], ", "],\n  ").replace("{", "{\n  ")
            for case, (_, fixtures) in results.items()
        )
        (HERE / "fixtures.json").write_text("{" + ",\n".join(cases) + "}\n")
    return 0 if results and all(passed for passed, _ in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
