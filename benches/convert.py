"""Times lievae's conversion of data beside h5py's and Pillow's reading of the same files.

    python benches/convert.py FOLDER hdf5|jpeg|memory [--binary PATH] [--make]

The files are made in FOLDER on the first call, or with --make, which does nothing else. `hdf5`
needs 7 GB of disk, and `memory` 3 GB. Times are of whole lievae processes, and of the peers' work alone.
"""

import argparse
import io
import multiprocessing
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

# Height, width, JPEG quality and count: CelebA's size, and ImageNet's commonest.
FOLDERS = {"small": (218, 178, 75, 20_000), "large": (375, 500, 90, 4_000)}


def make_jpegs(folder: Path, height: int, width: int, quality: int, count: int) -> None:
    """Pictures with the spectrum of photographs; 100 differ, and the others repeat them."""
    if folder.exists():
        return
    folder.mkdir(parents=True)
    noise = np.random.default_rng(0)
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 0.01
    for first in range(100):
        spectrum = np.fft.rfft2(noise.normal(size=(3, height, width))) / frequency**1.6
        planes = np.fft.irfft2(spectrum, s=(height, width))
        planes = planes[:1] + 0.4 * planes
        pixels = (planes / planes.std() * 55 + 128).clip(0, 255).astype(np.uint8)
        file = io.BytesIO()
        Image.fromarray(pixels.transpose(1, 2, 0)).save(file, "JPEG", quality=quality)
        for index in range(first, count, 100):
            (folder / f"{index:06}.jpg").write_bytes(file.getvalue())


def pillow(paths: list[Path]) -> int:
    """The same crop and resizing. The pixels are dropped, which favours Pillow."""
    total = 0
    for path in paths:
        with Image.open(path) as image:
            side = min(image.size)
            left, top = (image.width - side) // 2, (image.height - side) // 2
            total += len(
                image.crop((left, top, left + side, top + side)).resize((64, 64)).tobytes()
            )
    return total


def pillow_on_all_cores(folder: Path) -> None:
    paths = sorted(folder.iterdir())
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.map(pillow, [paths[start : start + 250] for start in range(0, len(paths), 250)])


def h5py_in_slabs(path: Path) -> None:
    with h5py.File(path) as file:
        images = file["images"]
        for start in range(0, len(images), images.chunks[0]):
            images[start : start + images.chunks[0]]


def seconds(work: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    work(path)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("what", choices=["hdf5", "jpeg", "memory"])
    parser.add_argument("--binary", default="target/release/lievae")
    parser.add_argument("--make", action="store_true")
    options = parser.parse_args()
    folder, cache = options.folder, options.folder / "cache"
    peaks = []

    def lievae(path: Path) -> None:
        # GNU time, since a child's own peak starts at that of the process that forked it.
        command = ["time", "-f", "%M", options.binary, "data", "inspect", str(path)]
        environment = os.environ | {"LIEVAE_CACHE": str(cache)}
        done = subprocess.run(command, env=environment, check=True, capture_output=True)
        peaks.append(int(done.stderr.split()[-1]) // 1024)

    cases: list[tuple[Path, Callable[[Path], None] | None]] = []
    if options.what == "hdf5":
        for name, count, peer in ("3dshapes", 480_000, h5py_in_slabs), ("tenth", 48_000, None):
            if not (path := folder / f"{name}.h5").exists():
                render = ["data", "render", "3dshapes", "--count", str(count), "--out", str(path)]
                subprocess.run([options.binary, *render], check=True)
            cases.append((path, peer))
    elif options.what == "jpeg":
        for name, recipe in FOLDERS.items():
            make_jpegs(folder / name, *recipe)
            cases.append((folder / name, pillow_on_all_cores))
    else:
        make_jpegs(folder / "tenfold", *FOLDERS["small"][:3], 200_000)
        cases.append((folder / "tenfold", None))

    for path, other in [] if options.make else cases:
        ours, theirs = [], []
        for _ in range(3 if options.what == "jpeg" else 1):
            shutil.rmtree(cache, ignore_errors=True)
            ours.append(seconds(lievae, path))
            theirs += [seconds(other, path)] if other else []
        line = f"{path.name}: lievae {min(ours):.2f} s, {peaks[-1]} MiB"
        line += f", second start {seconds(lievae, path):.2f} s"
        if other:
            line += f"; {other.__name__} {min(theirs):.2f} s, {min(theirs) / min(ours):.2f}×"
        print(line, flush=True)
        shutil.rmtree(cache)


if __name__ == "__main__":
    main()
