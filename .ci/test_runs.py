"""Fails each system call by which a save takes effect, one at a time, and resumes. Needs strace."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

LIEVAE = os.environ["LIEVAE"]
SETTINGS = (
    "n=2 d=2 hidden=2 embedding=2 conv_widths=[1,1,1,1] batch=2 steps=4 checkpoint_every=1"
    " phase1_epochs=1 phase2_epochs=1"
)
START = ["--preset", "dsprites", *(f"--set={each}" for each in SETTINGS.split()), "--out", "run"]
RENAME = "rename,renameat,renameat2"


def train(arguments, fault=()):
    command = [*fault, LIEVAE, "train", *arguments, "--device", "cpu", "--threads", "1"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def files():
    found = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    # The events' clock times differ, and are of one width.
    return {path: len(data) if "tfevents" in path.name else data for path, data in found.items()}


@pytest.mark.parametrize(
    ("scene", "calls", "effect"),
    [
        ("start", RENAME, "signal=KILL"),
        ("branch", RENAME, "signal=KILL"),
        ("extend", RENAME, "signal=KILL"),
        ("extend", "fsync", "error=ENOSPC"),
    ],
)
def test_no_call_is_a_bad_moment(tmp_path, monkeypatch, scene, calls, effect):
    monkeypatch.chdir(tmp_path)
    assert train(START).returncode == 0
    os.rename("run", "source")
    command = {
        "start": START,
        "branch": ["--branch", "source", "--set=lambda_unc=0", "--out", "run"],
        "extend": ["--resume", "run", "--steps", "5"],
    }[scene]

    def reset():
        shutil.rmtree("run", ignore_errors=True)
        if scene == "extend":
            shutil.copytree("source", "run")

    reset()
    assert train(command).returncode == 0
    whole = files()
    for number in range(1, 1000):
        reset()
        inject = f"--inject={calls}:{effect}:when={number}"
        failed = train(command, ["strace", "-o", "trace", f"--trace={calls}", inject])
        if "error" in effect and failed.returncode != 0:
            assert failed.returncode == 1
            assert "No space left" in failed.stderr
        again = train(command)
        if "already has" in again.stderr:
            again = train(["--resume", "run"])
        assert again.returncode == 0, (number, again.stderr)
        assert "damaged" not in again.stderr
        assert files() == whole, number
        # The calls after the last save write the report's figures, all alike.
        if failed.returncode != 0 and "finished already" in again.stderr:
            break
    assert 4 < number < 999
