"""Times a training step of lievae beside PyTorch's, in turns, and prints a Markdown table.

    python benches/side_by_side.py target/release/lievae --survey
    python benches/side_by_side.py lievae --device cuda --precisions f32 tf32 bf16

Each figure is the least of the rounds' medians, and the ratio is to PyTorch's fastest mode.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

TIMER = Path(__file__).parent / "peers" / "time_torch.py"
AVX2 = {
    "LIEVAE_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


class Case(NamedTuple):
    preset: str
    batch: str
    phase: str
    precision: str
    avx2: bool = False

    def cells(self) -> list[str]:
        return [self.preset, self.batch, self.phase, self.precision + ", AVX2" * self.avx2]


# The table of docs/speed.md. PyTorch takes minutes to compile each case, so not all are crossed.
SURVEY = [
    *(Case("3dshapes", "256", phase, bits) for phase in "12" for bits in ("f32", "bf16")),
    *(
        Case(preset, batch, phase, precision)
        for preset, batch in [("dsprites", "256"), ("cars3d", "64"), ("3dshapes", "37")]
        for phase, precision in [("1", "bf16"), ("2", "f32")]
    ),
    Case("3dshapes", "100", "1", "bf16"),
    Case("celeba", "256", "2", "bf16"),
    Case("3dshapes", "1", "inference", "f32"),
    Case("3dshapes", "256", "1", "f32", avx2=True),
]


def ms_per_step(command: list[str], avx2: bool) -> float:
    """The figure that a timer prints, or NaN, with its complaint passed on, if it fails."""
    env = dict(os.environ, **AVX2) if avx2 else None
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False, env=env)
    return float("nan" if done.returncode else json.loads(done.stdout)["ms_per_step"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lievae", help="the binary")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--presets", nargs="+", default=["3dshapes"])
    parser.add_argument("--precisions", nargs="+", default=["f32"])
    parser.add_argument("--phases", nargs="+", default=["1", "2"], help="1, 2 or inference")
    parser.add_argument("--modes", nargs="+", default=["compile"], help="paper is eager")
    parser.add_argument("--batch", default="256")
    parser.add_argument("--avx2", action="store_true", help="keep both to AVX2")
    parser.add_argument("--survey", action="store_true", help="the manual's cases instead")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    chosen = itertools.product(
        args.presets, [args.batch], args.phases, args.precisions, [args.avx2]
    )

    peers = [f"PyTorch {mode}, ms" for mode in args.modes]
    heads = ["preset", "batch", "phase", "precision", "lievae, ms", *peers, "ratio"]
    print("|", " | ".join(heads), "|")
    print("|---" * len(heads) + "|", flush=True)
    failed = False
    for case in SURVEY if args.survey else itertools.starmap(Case, chosen):
        common = ["--preset", case.preset, "--precision", case.precision, "--device", args.device]
        common += ["--inference"] if case.phase == "inference" else ["--phase", case.phase]
        commands = [[args.lievae, "bench", *common, "--set", f"batch={case.batch}", "--json"]]
        peer = [sys.executable, str(TIMER), *common, "--batch", case.batch]
        commands += [[*peer, "--mode", mode] for mode in args.modes]
        rounds = [[ms_per_step(each, case.avx2) for each in commands] for _ in range(args.rounds)]
        if not all(ms > 0 for times in rounds for ms in times):
            print("|", " | ".join(case.cells()), f"| failed: {rounds} |", flush=True)
            failed = True
            continue
        ours, *theirs = (min(times) for times in zip(*rounds))
        figures = [f"{ms:.4g}" for ms in (ours, *theirs)]
        ratio = f"{min(theirs) / ours:.2f}×"
        print("|", " | ".join([*case.cells(), *figures, ratio]), "|", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
