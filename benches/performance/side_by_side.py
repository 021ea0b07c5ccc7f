"""Times a training step of lievae beside PyTorch's, in turns, and prints a Markdown table.

    python benches/performance/side_by_side.py lievae --set batch=100 --set d=20
    python benches/performance/side_by_side.py lievae --device cuda --precisions f32 tf32 bf16

Each figure is the least of the rounds' medians, and the ratio is to PyTorch's fastest mode.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

TIMER = Path(__file__).parents[1] / "peers" / "time_torch.py"
AVX2 = {
    "LIEVAE_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


class Case(NamedTuple):
    preset: str
    settings: str
    """KEY=VALUE, with spaces between."""
    phase: str
    precision: str
    model: str = "commutator"
    avx2: bool = False

    def cells(self) -> list[str]:
        names = [self.preset, *self.settings.split()]
        names += [self.model] * (self.model != "commutator")
        return [", ".join(names), self.phase, self.precision + ", AVX2" * self.avx2]

    def options(self, device: str) -> list[str]:
        """Those of `lievae bench` and of PyTorch's timer alike."""
        options = [f"--preset={self.preset}", f"--model={self.model}", f"--device={device}"]
        options += [f"--precision={self.precision}", *(f"--set={s}" for s in self.settings.split())]
        return [*options, "--inference" if self.phase == "inference" else f"--phase={self.phase}"]

    def ms(self, timer: Sequence[object], device: str = "cpu") -> float:
        env = dict(os.environ, **AVX2) if self.avx2 else None
        output = subprocess.check_output([*map(str, timer), *self.options(device)], env=env)
        return float(json.loads(output)["ms_per_step"])


def peer(mode: str) -> list[object]:
    return [sys.executable, TIMER, f"--mode={mode}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lievae", help="the binary")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--presets", nargs="+", default=["3dshapes"])
    parser.add_argument("--precisions", nargs="+", default=["f32"])
    parser.add_argument("--phases", nargs="+", default=["1", "2"], help="1, 2 or inference")
    parser.add_argument("--modes", nargs="+", default=["compile"], help="paper is eager")
    parser.add_argument("--model", default="commutator", help="a baseline needs --phases 1")
    parser.add_argument("--set", action="append", default=[], help="batch, n, d or image_size")
    parser.add_argument("--avx2", action="store_true", help="keep both to AVX2")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()

    peers = [f"PyTorch {mode}, ms" for mode in args.modes]
    heads = ["case", "phase", "precision", "lievae, ms", *peers, "ratio"]
    print("|", " | ".join(heads), "|")
    print("|---" * len(heads) + "|", flush=True)
    timers = [[args.lievae, "bench", "--json"], *map(peer, args.modes)]
    failed = False
    for preset, phase, precision in itertools.product(args.presets, args.phases, args.precisions):
        case = Case(preset, " ".join(args.set), phase, precision, args.model, args.avx2)
        try:
            rounds = [[case.ms(timer, args.device) for timer in timers] for _ in range(args.rounds)]
            ours, *theirs = (min(times) for times in zip(*rounds))
            figures = [*(f"{ms:.4g}" for ms in (ours, *theirs)), f"{min(theirs) / ours:.2f}×"]
        except subprocess.CalledProcessError as error:
            figures, failed = [str(error)], True
        print("|", " | ".join([*case.cells(), *figures]), "|", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
