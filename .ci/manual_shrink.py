"""Stands in for `lievae` and `cargo` while the manual runs: it calls the real one, on a job of seconds."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

MANIFEST = Path(__file__).resolve().parent.parent / "Cargo.toml"
SMALL = ["--set=conv_widths=[4,4,4,4]", "--set=hidden=8", "--set=n=4", "--set=batch=4"]
# A run that is to be stopped lasts long enough for that, and an extension goes past its end.
STEPS, STOPPED_STEPS, EXTENDED_STEPS = "20", "600", "620"


def stop(command: list[str], run: str) -> int:
    """Presses Ctrl-C once the run has logged a step, and returns the status."""
    process, log = subprocess.Popen(command), Path(run, "metrics.jsonl")
    while not (log.exists() and log.stat().st_size):
        if process.poll() is not None:
            sys.exit(f"it ended with status {process.returncode} before a step was in {log}")
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    return process.wait()


def with_value(words: list[str], option: str, value: str) -> list[str]:
    if option not in words:
        return [*words, option, value]
    place = words.index(option) + 1
    return [*words[:place], value, *words[place + 1 :]]


def lievae(words: list[str]) -> int:
    real, interrupt = os.environ["REAL_LIEVAE"], "INTERRUPT" in os.environ
    # As it stands, for what is about to be replaced.
    subprocess.run([real, *words, "--help"], check=True, stdout=subprocess.DEVNULL)
    match words[0]:
        case "train" if "--resume" in words or "--branch" in words:
            words = with_value(words, "--steps", EXTENDED_STEPS) if "--steps" in words else words
        case "train" | "bench":
            steps = STOPPED_STEPS if interrupt else STEPS
            words = with_value([words[0], *SMALL, *words[1:]], "--steps", steps)
        case "diagnose" | "report":
            words = with_value(words, "--images", "16")
        case "evaluate":
            words = with_value(words, "--points", "400")
    if interrupt:
        return int(stop([real, *words], words[words.index("--out") + 1]) != 1)
    return subprocess.call([real, *words])


def cargo(words: list[str]) -> int:
    if words[0] == "add":
        words = with_value(words, "--path", os.path.realpath(words[words.index("--path") + 1]))
    command = [os.environ["REAL_CARGO"], *words]
    if words[0] in ("build", "run"):
        command.insert(2, f"--manifest-path={MANIFEST}")
    # Its length is in its source, so it can only be cut short. Its run must then give a report.
    if "train_3dshapes" in words:
        run = "runs/3dshapes-1"
        return int(stop(command, run) != -signal.SIGINT) or lievae(["report", run])
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit({"lievae": lievae, "cargo": cargo}[sys.argv[1]](sys.argv[2:]))
