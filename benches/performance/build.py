"""Cold builds, each in a target folder that starts empty. Downloads are not counted."""

import json
import resource
import shutil
import tempfile
from pathlib import Path

from .harness import ROOT, Bench, Rows, Table, figure, timed


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cargo(target: Path, *arguments: str, program: str | None = None) -> list[str]:
    """Wall time, CPU time, the packages compiled, and the size of the program."""
    before = cpu_seconds()
    done = timed("cargo", *arguments, "--message-format=json", f"--target-dir={target}")
    cpu = cpu_seconds() - before
    messages = map(json.loads, done.output.splitlines())
    built = [each for each in messages if each.get("fresh") is False]
    sizes = [
        figure(Path(each["executable"]).stat().st_size / 2**20)
        for each in built
        if each["executable"] and each["target"]["name"] == program
    ]
    crates = {each["package_id"] for each in built}
    return [figure(done.seconds), figure(cpu), str(len(crates)), *(sizes or [""])]


def embedding(folder: Path) -> Path:
    """The manifest of a user's crate that depends on the reference, at our locked versions."""
    shutil.copytree(ROOT / "reference" / "consumer" / "src", folder / "src")
    shutil.copy(ROOT / "Cargo.lock", folder)
    text = (ROOT / "reference" / "consumer" / "Cargo.toml").read_text("utf-8")
    manifest = folder / "Cargo.toml"
    manifest.write_text(text.replace('".."', f"'{ROOT / 'reference'}'"), "utf-8")
    return manifest


def builds(bench: Bench) -> Rows:
    yield ["build", "seconds", "CPU seconds", "crates compiled", "program, MiB"]
    timed("cargo", "fetch", "--locked")
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        own, theirs = Path(folder, "own"), Path(folder, "theirs")
        yield ["`cargo build`", *cargo(own, "build", "--locked", program="lievae")]
        yield ["what `cargo test --no-run` adds", *cargo(own, "test", "--locked", "--no-run")]
        manifest = f"--manifest-path={embedding(Path(folder, 'consumer'))}"
        embedded = cargo(theirs, "build", "--release", "--offline", manifest, program="consumer")
        yield ["a crate that embeds the reference, `--release`", *embedded]


TABLES: dict[str, Table] = {"builds": builds}
