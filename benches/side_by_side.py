"""Times a training step of lievae beside PyTorch's, in turns, and prints a Markdown table.

    python benches/side_by_side.py target/release/lievae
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

TIMER = Path(__file__).parent / "peers" / "time_torch.py"


def ms_per_step(command: list[str]) -> float:
    """The figure that a timer prints, or NaN, with its complaint passed on, if it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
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
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    if args.avx2:
        os.environ.update(LIEVAE_ISA="avx2", ATEN_CPU_CAPABILITY="avx2", ONEDNN_MAX_CPU_ISA="AVX2")
        os.environ.update(MKL_ENABLE_INSTRUCTIONS="AVX2")

    peers = [f"PyTorch {mode}, ms" for mode in args.modes]
    print("|", " | ".join(["preset", "phase", "precision", "lievae, ms", *peers, "ratio"]), "|")
    print("|---" * (5 + len(peers)) + "|", flush=True)
    failed = False
    for case in itertools.product(args.presets, args.phases, args.precisions):
        preset, phase, precision = case
        common = ["--preset", preset, "--precision", precision, "--device", args.device]
        common += ["--inference"] if phase == "inference" else ["--phase", phase]
        commands = [[args.lievae, "bench", *common, "--set", f"batch={args.batch}", "--json"]]
        peer = [sys.executable, str(TIMER), *common, "--batch", args.batch]
        commands += [[*peer, "--mode", mode] for mode in args.modes]
        rounds = [[ms_per_step(command) for command in commands] for _ in range(args.rounds)]
        if not all(ms > 0 for times in rounds for ms in times):
            print("|", " | ".join(case), f"| failed: {rounds} |", flush=True)
            failed = True
            continue
        ours, *theirs = (min(times) for times in zip(*rounds))
        figures = [f"{ms:.4g}" for ms in (ours, *theirs)]
        print("|", " | ".join([*case, *figures, f"{min(theirs) / ours:.2f}×"]), "|", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
