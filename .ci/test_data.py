"""lievae reads what NumPy, h5py, SciPy and Pillow read. `.ci/data` runs this."""

import gzip
import io
import json
import os
import shutil
import ssl
import subprocess
import tarfile
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from PIL import Image, ImageOps

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("LIEVAE", ROOT / "target/debug/lievae")
NOISE = np.random.default_rng(0).integers(0, 256, (9, 20, 14, 3), dtype=np.uint8)
TINY = ["--set", "hidden=8", "--set", "n=3", "--set", "d=3", "--set", "batch=4", "--steps", "4"]


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LIEVAE_CACHE", "cache")


def call(*arguments, status=0):
    done = subprocess.run(
        [BINARY, *map(str, arguments), "--json"], check=False, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done.stderr if status else json.loads(done.stdout)


def read(path, *settings):
    """What `inspect` says, and the pixels that it cached."""
    shutil.rmtree("cache", ignore_errors=True)
    found = call("data", "inspect", path, "--list", *(f"--set={each}" for each in settings))
    shape = [found[key] for key in ("count", "height", "width", "channels")]
    (entry,) = Path("cache").glob("*.images")
    pixels = np.fromfile(entry, np.uint8, np.prod(shape)).reshape(shape)
    assert found["mean"] == pytest.approx(pixels.mean() / 255, abs=1e-12)
    return found, pixels


def agree(pixels, expected, levels=0):
    expected = np.array([np.atleast_3d(np.asarray(image)) for image in expected])
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).max() <= levels


def sample(name):
    path = ROOT.parent / "shared/samples" / name
    return path if path.exists() else pytest.skip(f"{name} is absent")


def picture(height, width, seed=0):
    """Blocks of saturated colour, whose sharp edges are the worst case for a filter."""
    blocks = np.random.default_rng(seed).choice([0, 90, 255], (11, 9, 3)).astype(np.uint8)
    return Image.fromarray(blocks).resize((width, height), Image.Resampling.NEAREST)


def square(image, side=None):
    side = side or min(image.size)
    left, top = (image.width - side) // 2, (image.height - side) // 2
    return image.crop((left, top, left + side, top + side))


def sizes(found):
    return {factor["name"]: factor["size"] for factor in found["factors"]}


def trains(preset, path):
    shutil.rmtree("run", ignore_errors=True)
    call("train", "--preset", preset, "--data", path, "--out", "run", *TINY)
    lines = Path("run/metrics.jsonl").read_text().splitlines()
    assert {json.loads(line)["phase"] for line in lines} == {1, 2}


def hdf5(libver=None, **options):
    def write(path, array):
        with h5py.File(path, "w", libver=libver) as file:
            file.create_dataset("group/mine", data=array, **options)

    return write


WRITERS = {
    "c.npy": np.save,
    "fortran.npy": lambda path, array: np.save(path, np.asfortranarray(array)),
    "c.npz": np.savez,
    "fortran.npz": lambda path, array: np.savez_compressed(path, np.asfortranarray(array)),
    "plain.h5": hdf5(),
    "gzip.h5": hdf5(compression="gzip", shuffle=True, fletcher32=True),
    "lzf.h5": hdf5("latest", compression="lzf", chunks=(4, 3, 2, 2), maxshape=(None,) * 4),
    "v7.mat": lambda path, array: scipy.io.savemat(path, {"X": array}, do_compression=True),
}


@pytest.mark.parametrize("name", WRITERS)
def test_arrays_of_any_type_and_layout(name):
    bits = NOISE > 127
    cases = [(NOISE.astype(kind), NOISE) for kind in ("u1", "f2", ">f4", ">i2", "i4", "i8")]
    cases += [((NOISE / 255).astype(kind), NOISE) for kind in ("f2", "f4", "f8")]
    cases += [
        (bits, bits * 255),
        (bits.astype("u1"), bits * 255),
        (NOISE.astype("u2") * 257, NOISE),
    ]
    for array, expected in cases:
        # The MAT parser has no 32-bit integers.
        if not (name.endswith("mat") and array.dtype == "i4"):
            for axes in (0, 1, 2, 3), (0, 3, 1, 2), (1, 2, 3, 0):
                WRITERS[name](name, np.ascontiguousarray(array.transpose(axes)))
                agree(read(name)[1], expected)


def test_flat_labels_in_a_mat_file():
    scipy.io.savemat("a.mat", {"images": NOISE, "labels": np.arange(9) % 3})
    assert [row["factors"] for row in read("a.mat")[0]["images"]] == [[0], [1], [2]] * 3
    scipy.io.savemat("b.mat", {"images": NOISE, "labels": np.arange(9, dtype="i4")})
    assert "int32" in call("data", "inspect", "b.mat", status=1)


def test_labels_that_cannot_serve():
    np.savez("words.npz", images=NOISE, labels=list("abcabcabc"))
    assert "No factors come from its `labels`" in read("words.npz")[0]["notes"][0]
    np.savez("short.npz", images=NOISE, labels=np.arange(8))
    assert "not a row for each" in call("data", "inspect", "short.npz", status=1)
    Path("short.csv").write_text("kind\n" + "a\nb\nc\n" * 3)
    assert sizes(read("short.npz")[0]) == {"kind": 3}


def test_virtual_arrays_and_a_missing_source():
    images = np.random.default_rng(0).integers(256, size=(6, 8, 8, 3), dtype="u1")
    Path("set").mkdir()
    layout = h5py.VirtualLayout(images.shape, "u1")
    for part in range(2):
        with h5py.File(f"set/{part}%.h5", "w") as file:
            file["images"] = images[part::2]
        layout[part::2] = h5py.VirtualSource(f"{part}%%.h5", "images", images[part::2].shape)
    for name in "whole", "broken":
        with h5py.File(f"set/{name}.h5", "w") as file:
            file.create_virtual_dataset("images", layout)
    agree(read("set/whole.h5")[1], images)
    with h5py.File("link.h5", "w") as file:
        file["images"] = h5py.ExternalLink("set/whole.h5", "/images")
    agree(read("link.h5")[1], images)
    Path("set/1%.h5").unlink()
    assert "`images` in 1%.h5" in call("data", "inspect", "set/broken.h5", status=1)


def test_the_samples_of_arrays():
    for name in "h5py_default.h5", "h5py_latest.h5":
        with h5py.File(path := sample(f"formats/{name}")) as file:
            agree(read(path)[1], file["images"][:])
    archive = np.load(path := sample("dsprites/dsprites_real_subset.npz"))
    found, pixels = read(path)
    agree(pixels, archive["imgs"] * 255)
    assert [row["factors"] for row in found["images"]] == archive["latents_classes"][:, 1:].tolist()
    for version in "6.1_SOL2", "6.5.1_GLNX86", "7.4_GLNX86":
        path = sample(f"matlab/test3dmatrix_{version}.mat")
        agree(read(path)[1], scipy.io.loadmat(path)["test3dmatrix"])
    for name, cause in ("hdf5_7.4_GLNX86", "v7.3"), ("multi_7.4_GLNX86", "`theta`"):
        assert cause in call("data", "inspect", sample(f"matlab/test{name}.mat"), status=1)
    views = scipy.io.loadmat(path := sample("formats/car_layout_mesh.mat"))["im"]
    agree(read(path, "image_size=128")[1], views.transpose(4, 3, 0, 1, 2).reshape(96, 128, 128, 3))


def test_mnist():
    path = sample("mnist/t10k-images-idx3-ubyte.gz")
    digits = np.frombuffer(gzip.decompress(path.read_bytes()), "u1", offset=16).reshape(-1, 28, 28)
    agree(read(path, "image_size=28")[1], digits)
    found, pixels = read(path.parent)
    agree(pixels, [Image.fromarray(digit).resize((32, 32)) for digit in digits], 2)
    labels = gzip.decompress(sample("mnist/t10k-labels-idx1-ubyte.gz").read_bytes())[8:]
    assert [row["factors"][0] for row in found["images"]] == list(labels)
    trains("mnist", path)


MODES = {
    "png": "1 L LA P RGB RGBA",
    "JPG": "L RGB CMYK",
    "webp": "RGB RGBA",
    "bmp": "1 L P RGB",
    "Tiff": "1 L LA P RGB RGBA CMYK",
}


@pytest.mark.parametrize("name", [f"{m}.{end}" for end in MODES for m in MODES[end].split()])
def test_pictures_in_any_mode(name):
    image = picture(37, 50).convert(Path(name).stem)
    if "A" in image.mode:
        image.putalpha(picture(37, 50, 1).convert("L"))
    image.save(name)
    flat = Image.alpha_composite(
        Image.new("RGBA", (50, 37), "white"), Image.open(name).convert("RGBA")
    )
    # One level is the rounding of a blend, or of CMYK's product.
    agree(
        read(name, "channels=3")[1],
        [flat.convert("RGB")],
        int(image.mode in ("LA", "RGBA", "CMYK")),
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {"progressive": True}),
        ("a.jpg", {"subsampling": 1, "restart_marker_rows": 1}),
        ("a.webp", {"lossless": True}),
        ("a.tif", {"compression": "tiff_lzw"}),
        ("a.tif", {"compression": "tiff_adobe_deflate"}),
    ],
)
def test_encodings_whole_and_truncated(name, options):
    picture(90, 70).save(name, **options)
    agree(read(name)[1], [Image.open(name)])
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 3 // 4])
    assert f"{name}: it is truncated" in call("data", "inspect", name, status=1)


def test_stray_bytes_in_a_jpeg():
    picture(40, 40).save("a.jpg")
    whole = Path("a.jpg").read_bytes()
    Path("b.jpg").write_bytes(whole.replace(b"\xff\xdb", b"\0\0\1\2\3\xff\xdb", 1) + b"trailer")
    agree(read("b.jpg")[1], [Image.open("a.jpg")])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits(name):
    values = np.random.default_rng(0).integers(0, 65536, (20, 30), dtype=np.uint16)
    Image.fromarray(values).save(name)
    agree(read(name)[1], [np.round(values / 257)])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_exif_orientations(name):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        picture(24, 40).save(name, exif=exif)
        stream = io.BytesIO(Path(name).read_bytes())
        agree(read(name)[1], [ImageOps.exif_transpose(Image.open(stream))])


@pytest.mark.parametrize("resample", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("side", [32, 64, 128])
def test_resizing(resample, side):
    Path("mixed").mkdir()
    images = [picture(*size) for size in [(5, 7), (28, 28), (218, 178), (600, 601), (90, 1500)]]
    images.append(Image.fromarray(NOISE.reshape(60, 42, 3)))
    for index, image in enumerate(images):
        image.save(f"mixed/{index}.png")
    for crop, cut in ("centre", square), ("none", lambda image: image):
        expected = [cut(i).resize((side, side), Image.Resampling[resample.upper()]) for i in images]
        agree(
            read("mixed", f"image_size={side}", f"resample={resample}", f"crop={crop}")[1],
            expected,
            2,
        )


def test_cars3d():
    (folder := Path("data/cars")).mkdir(parents=True)
    cars = np.random.default_rng(0).integers(0, 2, (2, 128, 128, 3, 24, 4), dtype=np.uint8) * 255
    for number, views in zip(("007", "002"), cars, strict=True):
        scipy.io.savemat(
            folder / f"car_{number}_mesh.mat", {"im": views, "mask": views[:, :, 0] > 0}
        )
    (folder / "list.txt").write_text("car_007_mesh\ncar_002_mesh\n")
    scipy.io.savemat("data/shapes48.mat", {"M": NOISE})
    with tarfile.open("nips2015-analogy-data.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add("data")
    views = cars.transpose(5, 4, 0, 1, 2, 3).reshape(-1, 128, 128, 3)
    expected = [Image.fromarray(view).resize((64, 64), Image.Resampling.LANCZOS) for view in views]
    for path in folder, "nips2015-analogy-data.tar.gz":
        found, pixels = read(path)
        agree(pixels, expected, 2)
        assert sizes(found) == {"elevation": 4, "azimuth": 24, "object": 2}
    trains("cars3d", path)


def test_celeba():
    (folder := Path("img_align_celeba")).mkdir()
    for index in range(1, 6):
        picture(218, 178, index).save(folder / f"{index:06}.jpg")
    rows = "".join(f"{i:06}.jpg {i % 2 * 2 - 1:2}  1\r\n" for i in range(1, 9))
    Path("list_attr_celeba.txt").write_text(f"8\r\nBald Young \r\n{rows}")
    expected = [square(Image.open(file), 128).resize((64, 64)) for file in sorted(folder.iterdir())]
    for path in folder, shutil.make_archive(str(folder), "zip", base_dir=folder):
        found, pixels = read(path)
        agree(pixels, expected, 2)
        assert sizes(found) == {"Bald": 2, "Young": 1}
    trains("celeba", path)


def test_chairs():
    for index in range(8):
        (folder := Path(f"rendered_chairs/id{index // 4}/renders")).mkdir(
            parents=True, exist_ok=True
        )
        name = f"image_{index % 4:03}_p0{2 + index // 2 % 2}0_t{index % 2 * 11:03}_r096.png"
        picture(600, 600, index).save(folder / name)
    files = sorted(Path("rendered_chairs").rglob("*.png"))
    expected = [Image.open(file).convert("L").resize((64, 64)) for file in files]
    for path in (
        "rendered_chairs",
        shutil.make_archive("rendered_chairs", "tar", base_dir="rendered_chairs"),
    ):
        found, pixels = read(path)
        agree(pixels, expected, 2)
        assert found["grid"] and sizes(found) == {"chair": 2, "elevation": 2, "azimuth": 2}
    trains("chairs", path)


@pytest.mark.parametrize("end", ["h5", "npz"])
@pytest.mark.parametrize(
    ("name", "key", "white"), [("3dshapes", "images", 1), ("dsprites", "imgs", 255)]
)
def test_rendered_files(name, key, white, end):
    call("data", "render", name, "--out", path := f"set.{end}", "--count", 50)
    with h5py.File(path) if end == "h5" else np.load(path) as file:
        found, pixels = read(path)
        agree(pixels, file[key][:] * white)
        labels = "labels" if white == 1 else "latents/values" if end == "h5" else "latents_values"
        assert (file[labels].shape, file[labels].dtype) == ((50, 6), "f8")
    assert "look-alikes" in found["data"] and "orientation" in sizes(found)
    trains(name, path)


def test_fetch_trusts_only_a_known_certificate(monkeypatch):
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=loopback -keyout key -out cert"
    extensions = ["subjectAltName=IP:127.0.0.1", "basicConstraints=CA:FALSE"]
    command = ["openssl", *request.split(), *(x for each in extensions for x in ("-addext", each))]
    subprocess.run(command, check=True, capture_output=True)
    Path("rendered_chairs.tar").write_bytes(NOISE.tobytes())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert", "key")
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = f"https://127.0.0.1:{server.server_port}"
        fetch = ["data", "fetch", "chairs", "--out", "got", "--mirror", mirror]
        assert "certificate" in call(*fetch, status=1)
        monkeypatch.setenv("SSL_CERT_FILE", "cert")
        assert call(*fetch)["verified"] is False
        server.shutdown()
    assert Path("got/rendered_chairs.tar").read_bytes() == NOISE.tobytes()
