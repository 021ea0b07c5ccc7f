"""A step of training beside PyTorch's: the presets, and shapes and models that nothing was tuned to."""

from collections.abc import Sequence
from functools import partial

from .harness import Bench, Rows, Table, figure, ratio, timed
from .side_by_side import Case, peer

# PyTorch takes about a minute to compile each case, so not all are crossed.
PRESETS = [
    *(Case("3dshapes", "batch=256", phase, bits) for phase in "12" for bits in ("f32", "bf16")),
    Case("3dshapes", "batch=256", "1", "f32", avx2=True),
    Case("dsprites", "batch=256", "1", "bf16"),
    Case("dsprites", "batch=256", "2", "f32"),
    Case("cars3d", "batch=64", "1", "bf16"),
    Case("cars3d", "batch=64", "2", "f32"),
    Case("celeba", "batch=256", "2", "bf16"),
    Case("3dshapes", "batch=1", "inference", "f32"),
]
SHAPES = [
    Case("3dshapes", "batch=1", "1", "f32"),
    Case("3dshapes", "batch=7", "1", "bf16"),
    Case("3dshapes", "batch=37", "2", "f32"),
    Case("3dshapes", "batch=1024", "1", "bf16"),
    Case("3dshapes", "batch=64 n=2 d=2", "2", "f32"),
    Case("3dshapes", "batch=64 n=64", "1", "f32"),
    Case("3dshapes", "batch=64 d=64", "2", "f32"),
    Case("celeba", "batch=64 image_size=128", "1", "f32"),
    Case("3dshapes", "batch=64 d=10", "1", "f32", "beta-vae"),
    Case("3dshapes", "batch=256 d=10", "1", "f32", "clg-vae"),
    Case("3dshapes", "batch=64 d=6", "1", "f32", "cfasl"),
]
STARTS = [
    Case("celeba", "batch=2 d=10", "1", "f32"),
    Case("celeba", "batch=2 d=10", "2", "f32"),
    Case("celeba", "batch=2 d=6", "1", "f32", "cfasl"),
    Case("celeba", "batch=2 image_size=128", "1", "f32"),
    Case("celeba", "batch=2 n=64", "1", "f32"),
    Case("3dshapes", "batch=256", "2", "bf16"),
]


def beside_pytorch(cases: Sequence[Case], bench: Bench) -> Rows:
    yield ["case", "phase", "precision", "lievae, ms", "PyTorch, ms", "ratio"]
    for case in cases:
        # Ours is timed before and after, since the machine drifts while PyTorch compiles.
        ours = [bench.program, "bench", "--json"]
        timers = [ours, peer("compile"), ours]
        before, theirs, after = (case.ms(timer) for timer in timers)
        mean = (before + after) / 2
        yield [*case.cells(), figure(mean), figure(theirs), ratio(theirs, mean)]


def starts(bench: Bench) -> Rows:
    yield ["case", "phase", "precision", "lievae, s", "MiB", "PyTorch, s", "MiB", "ratio"]
    for case in STARTS:
        ours, theirs = (
            timed(*timer, "--steps=1", *case.options("cpu"))
            for timer in ([bench.program, "bench"], peer("paper"))
        )
        figures = [ours.seconds, ours.peak_mib, theirs.seconds, theirs.peak_mib]
        yield [*case.cells(), *map(figure, figures), ratio(theirs.seconds, ours.seconds)]


def threads(bench: Bench) -> Rows:
    yield ["case", "phase", "precision", "one thread, ms", "all, ms", "ratio"]
    for case in SHAPES[0], SHAPES[2], PRESETS[0]:
        timer = [bench.program, "bench", "--json", "--steps=10"]
        one, every = case.ms([*timer, "--threads=1"]), case.ms(timer)
        yield [*case.cells(), figure(one), figure(every), ratio(one, every)]


TABLES: dict[str, Table] = {
    "presets": partial(beside_pytorch, PRESETS),
    "shapes": partial(beside_pytorch, SHAPES),
    "starts": starts,
    "threads": threads,
}
