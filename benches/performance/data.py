"""`data inspect` on each format, with an empty cache, and `data render`."""

import gzip
import io
import json
import multiprocessing
import os
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import h5py
import numpy as np
import pandas as pd  # type: ignore[import-untyped]
import scipy.io
from PIL import Image

from .harness import Bench, Rows, Timed
from .rows import HEADS, best, clocked, row

# The format, height, width, Pillow's options and the count. The JPEGs have CelebA's size, and
# ImageNet's commonest.
PICTURES = [
    ("jpeg", 218, 178, {"quality": 75}, 2000),
    ("jpeg", 218, 178, {"quality": 75}, 20_000),
    ("jpeg", 375, 500, {"quality": 90}, 1000),
    ("png", 218, 178, {}, 1000),
    ("webp", 218, 178, {}, 1000),
    ("bmp", 218, 178, {}, 1000),
    ("tiff", 218, 178, {}, 1000),
]
ARRAY = 10_000


def table(bench: Bench) -> Rows:
    yield HEADS
    yield from arrays(bench)
    yield from pictures(bench)
    yield from labels(bench)
    yield from rendering(bench)


def inspect(bench: Bench, path: Path, *options: str, first: bool = True) -> Timed:
    cache = bench.scratch / "conversions"

    def run() -> Timed:
        if first:
            shutil.rmtree(cache, ignore_errors=True)
        return bench.lievae("data", "inspect", path, *options, env={"LIEVAE_CACHE": str(cache)})

    return best(run)


def expect_mean(ours: Timed, mean: float, tolerance: float = 1e-9) -> None:
    found = json.loads(ours.output)["mean"]
    assert abs(found - mean / 255) < tolerance, (found, mean / 255)


def rendered(bench: Bench, name: str, count: int, ending: str) -> Path:
    path = bench.scratch / f"{name}-{count}.{ending}"
    if not path.exists():
        bench.lievae("data", "render", name, f"--count={count}", "--out", path)
    return path


def slabs(path: Path) -> Iterator[np.ndarray]:
    with h5py.File(path) as file:
        images = file["images"]
        for start in range(0, len(images), images.chunks[0]):
            yield images[start : start + images.chunks[0]]


def arrays(bench: Bench) -> Rows:
    """The peers too write the plain pixels to the disk."""
    copy = bench.scratch / "copy"

    def beside(job: str, path: Path, peer: str, read: Callable[[], Iterable]) -> list[str]:
        def convert() -> None:
            copy.unlink(missing_ok=True)
            with copy.open("wb") as file:
                for part in read():
                    file.write(np.ascontiguousarray(part).data)
                os.fsync(file.fileno())

        ours, theirs = inspect(bench, path), clocked(convert)
        expect_mean(ours, np.memmap(copy).mean())
        return row(job, ours, peer, theirs)

    for count in 3000, 30_000:
        h5 = rendered(bench, "3dshapes", count, "h5")
        yield beside(f"HDF5 as `3dshapes.h5`, {count:,} images", h5, "h5py", partial(slabs, h5))
    npz = rendered(bench, "3dshapes", ARRAY, "npz")
    yield beside(f"npz, {ARRAY:,} images", npz, "NumPy", lambda: [np.load(npz)["images"]])

    images, path = np.load(npz)["images"], bench.scratch / "array"

    def save(write: Callable[[IO[bytes]], object]) -> Path:
        with path.open("wb") as file:
            write(file)
            os.fsync(file.fileno())
        return path

    def mapped() -> np.ndarray:
        return np.load(path, mmap_mode="r")

    def scaled() -> Iterator[np.ndarray]:
        for part in np.array_split(mapped(), ARRAY // 16):
            yield (part * 255 + 0.5).astype("u1").transpose(0, 2, 3, 1)

    def matlab() -> list[np.ndarray]:
        return [scipy.io.loadmat(path)["images"].transpose(3, 0, 1, 2)]

    def idx() -> list[np.ndarray]:
        return [np.frombuffer(gzip.decompress(path.read_bytes()), "u1", offset=16)]

    yield beside("npy", save(lambda file: np.save(file, images)), "NumPy", lambda: [mapped()])
    floats = np.ascontiguousarray(images.transpose(0, 3, 1, 2)) / np.float32(255)
    yield beside("npy, f32, channels first", save(lambda f: np.save(f, floats)), "NumPy", scaled)
    save(lambda file: scipy.io.savemat(file, {"images": images.transpose(1, 2, 3, 0)}))
    yield beside("MAT", path, "SciPy", matlab)
    header = np.array([0x803, ARRAY, 64, 64], ">u4").tobytes()
    save(lambda file: file.write(gzip.compress(header + images[..., 0].tobytes(), 1)))
    yield beside("IDX, gzipped, grey", path, "Python's gzip", idx)
    path.unlink()
    copy.unlink()


def photographs(folder: Path, kind: str, shape: tuple[int, int], options: dict, count: int) -> None:
    """Pictures with the spectrum of photographs; 50 differ, and the others repeat them."""
    folder.mkdir()
    noise = np.random.default_rng(0)
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])) + 0.01
    for first in range(50):
        spectrum = np.fft.rfft2(noise.normal(size=(3, *shape))) / frequency**1.6
        planes = np.fft.irfft2(spectrum, s=shape)
        planes = planes[:1] + 0.4 * planes
        pixels = (planes / planes.std() * 55 + 128).clip(0, 255).astype(np.uint8)
        file = io.BytesIO()
        Image.fromarray(pixels.transpose(1, 2, 0)).save(file, kind, **options)
        for index in range(first, count, 50):
            (folder / f"{index:06}.{kind}").write_bytes(file.getvalue())
    os.sync()


def square(path: Path) -> bytes:
    with Image.open(path) as image:
        side = min(image.size)
        left, top = (image.width - side) // 2, (image.height - side) // 2
        return image.crop((left, top, left + side, top + side)).resize((64, 64)).tobytes()


def decode(path: Path) -> None:
    """The pixels are dropped, which favours Pillow."""
    square(path)


def pictures(bench: Bench) -> Rows:
    def pillow(folder: Path) -> None:
        pool.map(decode, sorted(folder.iterdir()), chunksize=50)

    with multiprocessing.get_context("fork").Pool() as pool:
        for kind, height, width, options, count in PICTURES:
            folder = bench.scratch / f"{kind}-{height}-{count}"
            if not folder.exists():
                photographs(folder, kind, (height, width), options, count)
            paths = sorted(folder.iterdir())
            ours, theirs = inspect(bench, folder), clocked(pillow, folder)
            pixels = np.frombuffer(b"".join(map(square, paths[:50])), "u1")
            # The decoders and the filters round otherwise, by less than a level on average.
            expect_mean(ours, pixels.mean(), 1 / 255)
            yield row(f"{count:,} of {height}×{width} in {kind.upper()}", ours, "Pillow", theirs)
            if count == 2000:
                yield from archives(bench, paths, ours)
            elif count == 20_000:
                listed = clocked(sizes, folder)
                again = inspect(bench, folder, first=False)
                yield row("those again, from the cache", again, "Python lists their sizes", listed)


def sizes(folder: Path) -> int:
    return sum(entry.stat().st_size for entry in os.scandir(folder))


def archives(bench: Bench, paths: list[Path], loose: Timed) -> Rows:
    zipped, tarred = bench.scratch / "pictures.zip", bench.scratch / "pictures.tar"
    with zipfile.ZipFile(zipped, "w") as first, tarfile.open(tarred, "w") as second:
        for path in paths:
            first.write(path, path.name)
            second.add(path, path.name)
    for archive in zipped, tarred:
        ours = inspect(bench, archive)
        expect_mean(ours, 255 * json.loads(loose.output)["mean"])
        yield row(f"those in a {archive.suffix[1:]}", ours, "the folder", loose.seconds)


def labels(bench: Bench) -> Rows:
    """A table as large as CelebA's, for images of four pixels."""
    path, csv, count = bench.scratch / "dots.npy", bench.scratch / "dots.csv", 200_000
    random = np.random.default_rng(0)
    np.save(path, random.integers(256, size=(count, 2, 2), dtype="u1"))
    frame = pd.DataFrame(random.choice([-1, 1], size=(count, 40))).add_prefix("attribute")
    frame.to_csv(csv, index=False)
    theirs = clocked(lambda: pd.read_csv(csv).apply(lambda column: column.factorize(sort=True)[0]))
    for job, first in (f"a CSV of {count:,} × 40 factors", True), ("that again", False):
        ours = inspect(bench, path, first=first)
        assert [factor["size"] for factor in json.loads(ours.output)["factors"]] == [2] * 40
        yield row(job, ours, "pandas", theirs)


def rendering(bench: Bench) -> Rows:
    """The peers are given the images, and only write them."""
    count = 30_000
    for name, key, ending in ("3dshapes", "images", "npz"), ("dsprites", "imgs", "h5"):
        path = bench.scratch / f"rendered.{ending}"

        def render(name: str = name, path: Path = path) -> Timed:
            path.unlink(missing_ok=True)
            return bench.lievae("data", "render", name, f"--count={count}", "--out", path)

        ours = best(render)
        if ending == "npz":
            peer, theirs = "NumPy", clocked(np.savez_compressed, path, np.load(path)[key])
        else:
            with h5py.File(path) as file:
                images, chunks = file[key][:], file[key].chunks
            peer, theirs = "h5py", clocked(write_hdf5, path, images, chunks)
        yield row(f"`render {name}` to {ending}, {count:,} images", ours, peer, theirs)


def write_hdf5(path: Path, images: np.ndarray, chunks: tuple[int, ...]) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("images", data=images, chunks=chunks, compression=4)
