"""Runs the manual's blocks of code in one scratch folder, page by page, and follows its links."""

import importlib.util
import json
import os
import re
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
# Later pages use the runs that these make.
FIRST = ["README.md", "docs/commands.md", "docs/baselines.md"]

# A line of shell, or a block of Python, that matches one of these is not run.
SKIPS = {
    "needs a GPU": r"--device (luminal-)?cuda|luminal-cuda|LIEVAE_REQUIRE_GPU",
    "needs the network": r"data fetch|--fid\b|--metrics \S*fid|torch\.hub",
    "needs Slurm": r"--slurm",
    "takes too long": r"^lievae sweep (?!.*--dry-run)|benches[/.]|^kit/|^cargo (bench|mutants|.*--release)",
    "is another part of CI": r"^(cargo (test|install)|pip install \./reference|\.ci/|tensorboard)",
}
if not importlib.util.find_spec("lievae"):
    SKIPS["needs the wheel that .ci/reference builds"] = r"^(import|from) lievae"

counts: Counter[str] = Counter()


@cache
def tokens(page: Path) -> list[Token]:
    parser = MarkdownIt().enable("table").use(anchors_plugin, max_level=6)
    return parser.parse(page.read_text())


def fail(place: str, problem: str) -> None:
    counts["FAILED"] += 1
    print(f"FAILED {place}: {problem}", flush=True)


def run(place: str, command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=600)
    if done.returncode != 0:
        fail(place, f"status {done.returncode}\n{(done.stdout + done.stderr)[-3000:]}")


def is_skipped(place: str, code: str) -> bool:
    for reason, pattern in SKIPS.items():
        if re.search(pattern, code, re.MULTILINE):
            counts[f"skipped: {reason}"] += 1
            print(f"skipped {place}, which {reason}: {code.splitlines()[0]}", flush=True)
            return True
    return False


def check_links(page: Path) -> None:
    for link in (child for token in tokens(page) for child in token.children or []):
        address = str(link.attrs.get("href") or link.attrs.get("src") or "")
        parts = urlsplit(unquote(address))
        if not address or parts.scheme:
            continue
        counts["links followed"] += 1
        target = page.parent / parts.path if parts.path else page
        if not target.exists() or (
            parts.fragment and all(t.attrs.get("id") != parts.fragment for t in tokens(target))
        ):
            fail(page.name, f"{address} leads nowhere")


def check_shell(place: str, code: str) -> None:
    script = []
    for line in code.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if not words:
            continue
        if is_skipped(place, " ".join(words)):
            if Path(words[0]).name == "lievae":
                counts["skipped calls of lievae parsed"] += 1
                run(place, [os.environ["REAL_LIEVAE"], *words[1:], "--help"])
        else:
            counts["lines of shell run"] += 1
            script.append(f"INTERRUPT=1 {line}" if "Ctrl-C" in line else line)
    run(place, ["bash", "-euxo", "pipefail", "-c", "\n".join(script)])


def check_page(page: Path) -> list[str]:
    """Returns its blocks of Rust as tests. Its blocks of TOML together are its study.toml."""
    tests, study = [], ""
    for block in (token for token in tokens(page) if token.type == "fence"):
        line, code = (block.map or [0])[0] + 1, block.content
        place = f"{page.name}:{line}"
        try:
            match block.info:
                case "sh":
                    check_shell(place, code)
                case "python":
                    compile(code, place, "exec")
                    if not is_skipped(place, code):
                        counts["blocks of Python run"] += 1
                        run(place, [sys.executable, "-c", code])
                case "toml":
                    counts["blocks of TOML read"] += 1
                    tomllib.loads(study := study + code)
                    Path("study.toml").write_text(study)
                case "rust":
                    name = re.sub(r"\W", "_", f"{page.stem}_{line}").lower()
                    end = "Ok(main()?)" if "fn main" in code else "Ok(())"
                    tests.append(f"#[test] fn {name}() -> Outcome {{\n{code}{end} }}")
                case "text":
                    pass
                case other:
                    fail(place, f"no check knows the language {other!r}")
        except (SyntaxError, ValueError) as error:
            fail(place, str(error))
    return tests


def check_rust(tests: list[str], built: dict[str, str]) -> None:
    """As doctests are run, but in one program, and with no hidden lines for a reader to see."""
    counts["blocks of Rust run"] += len(tests)
    outcome = "type Outcome = Result<(), Box<dyn std::error::Error>>;"
    Path("blocks.rs").write_text("\n".join(["#![allow(unused)]", outcome, *tests]))
    crates = [f"--extern={name}={path}" for name, path in built.items()]
    folder = Path(os.environ["REAL_LIEVAE"]).with_name("deps")
    compiler = shlex.join(
        ["rustc", "--test", "--edition=2024", "blocks.rs", f"-L{folder}", *crates]
    )
    run("blocks.rs", ["bash", "-c", f"{compiler} && ./blocks"])


def build() -> dict[str, str]:
    """Builds as the README does, and returns the library of each of our crates."""
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics"]
    libraries = {}
    for message in map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines()):
        if message.get("executable") and message["target"]["name"] == "lievae":
            os.environ["REAL_LIEVAE"] = message["executable"]
        elif message.get("target", {}).get("name") in ("lievae", "lievae_reference"):
            libraries[message["target"]["name"]] = message["filenames"][0]
    return libraries


def furnish() -> None:
    """Makes the working folder look like a clone, with the files that the manual takes for the reader's."""
    for folder in ("models", "sweeps"):
        shutil.copytree(ROOT / folder, folder)
    Path("reference").symlink_to(ROOT / "reference")
    wrappers = Path("target/debug").absolute()
    wrappers.mkdir(parents=True)
    for program in ("lievae", "cargo"):
        call = shlex.join([sys.executable, str(ROOT / ".ci/manual_shrink.py"), program])
        (wrappers / program).write_text(f'#!/bin/sh\nexec {call} "$@"\n')
        (wrappers / program).chmod(0o755)
    os.environ |= {
        "REAL_CARGO": shutil.which("cargo") or "cargo",
        "PATH": f"{wrappers}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LIEVAE_CACHE": str(Path("cache").absolute()),
        "CUDA_VISIBLE_DEVICES": "",
    }

    random = np.random.default_rng(0)
    images = random.integers(256, size=(24, 64, 64, 3), dtype=np.uint8)
    for number, image in enumerate(images):
        path = Path("photos", ["", "2023 été"][number % 2], f"IMG {number}")
        path.parent.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(image[: 40 + number]).convert("L" if number == 5 else "RGB")
        picture.save(path.with_suffix([".JPG", ".png", ".webp"][number % 3]))
    Path("photos/cut.jpg").write_bytes(Path("photos/IMG 0.JPG").read_bytes()[:900])
    for litter in (".DS_Store", "Thumbs.db", "IMG 99.HEIC", "clip.mov"):
        Path("photos", litter).write_bytes(bytes(64))
    np.save("images.npy", images)
    np.save("other.npy", 255 - images)
    factors = random.integers(4, size=(400, 3))
    np.save("factors.npy", factors)
    np.save("codes.npy", factors + random.normal(size=factors.shape))
    Path("mnist").mkdir()
    digits = struct.pack(">4I", 0x803, 24, 28, 28) + images[:, :28, :28, 0].tobytes()
    Path("mnist/train-images-idx3-ubyte").write_bytes(digits)


def main() -> None:
    everything = [*(ROOT / name for name in FIRST), *sorted(ROOT.glob("docs/*.md"))]
    pages = [Path(name).resolve() for name in sys.argv[1:]] or [*everything, ROOT / "CHANGELOG.md"]
    libraries, tests = build(), []
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "lievae").mkdir()
        os.chdir(Path(scratch, "lievae"))
        furnish()
        for page in dict.fromkeys(pages):
            check_links(page)
            tests += check_page(page)
        check_rust(tests, libraries)
    print("\n".join(f"{count:4} {what}" for what, count in sorted(counts.items())))
    sys.exit(counts["FAILED"] > 0)


if __name__ == "__main__":
    main()
