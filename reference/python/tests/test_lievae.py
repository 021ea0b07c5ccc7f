"""The wheel, as NumPy's users call it."""

import doctest
import json
import math
import threading
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import lievae
import numpy as np
import pytest
from lievae import _native

FILES = sorted((Path(__file__).parents[2] / "tests").glob("*.jsonl"))
CASES = [json.loads(line) for file in FILES for line in file.read_text().splitlines()]
STACK = np.random.default_rng(0).integers(-2, 3, (2, 3, 4, 4))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_hard_case(case: dict[str, Any]) -> None:
    function = getattr(lievae, case["op"])
    arguments = [case[key] for key in ("a", "b", "order") if key in case]
    if case["expect"] == "error":
        with pytest.raises(lievae.NoLogarithmError if case["op"] == "logm" else OverflowError):
            function(*arguments)
        return
    found = function(*arguments)[1] if case["op"] == "expm_frechet" else function(*arguments)
    expected = np.ravel(case["expect"])
    assert math.hypot(*np.ravel(found) - expected) <= case["tol"] * (math.hypot(*expected) or 1)


@pytest.mark.parametrize("name", _native.__all__)
def test_documented_example(name: str) -> None:
    text = getattr(lievae, name).__doc__
    example = doctest.DocTestParser().get_doctest(text, dict(vars(lievae)), name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_types_and_strides_do_not_change_the_result() -> None:
    plain = STACK.astype(float)
    unaligned = np.frombuffer(b"\0" + plain.tobytes(), offset=1).reshape(plain.shape)
    strided = plain[..., ::-1].repeat(2, axis=-1)[..., ::-2]
    for same in (STACK.astype("i1"), plain.astype(">f8"), plain.copy("F"), unaligned, strided):
        assert np.array_equal(lievae.expm(same), lievae.expm(plain))
    assert np.array_equal(lievae.expm(STACK > 0), lievae.expm(1.0 * (STACK > 0)))
    for single in (STACK.astype("f4"), STACK.astype(">f4"), list(STACK.astype("f4"))):
        assert lievae.expm(single).dtype == np.float32


def test_the_default_tolerance_is_above_the_rounding_of_float32() -> None:
    basis = np.random.default_rng(0).standard_normal((3, 3))
    turns = basis @ np.cross(np.eye(3)[:, None], np.eye(3)) @ np.linalg.inv(basis)
    assert lievae.LieAlgebra(turns.astype("f4")).is_closed
    assert not lievae.LieAlgebra(turns + 1e-6 * np.eye(3)).is_closed


def test_a_negative_index_names_no_generator() -> None:
    with pytest.raises(lievae.ShapeError):
        lievae.pair_uncertainty(np.eye(2), -1, 0)


def test_batches_broadcast_and_equal_single_calls() -> None:
    swaps = lievae.order_swap(STACK, STACK[0])
    for i, j in np.ndindex(2, 3):
        assert np.array_equal(swaps[i, j], lievae.order_swap(STACK[i, j], STACK[0, j]))
    assert lievae.bch_deviation(STACK, STACK[0]).shape == (2, 3)
    for shape in ((0, 3, 3), (0, 0), (2, 0, 0)):
        assert lievae.logm(np.zeros(shape)).shape == shape


@pytest.mark.parametrize(
    ("x", "order", "error"),
    [
        ([[math.nan]], 2, lievae.NotFiniteError),
        ([[1, 2]], 2, lievae.ShapeError),
        (np.eye(2), 2, lievae.ShapeError),
        (1, 2, lievae.ShapeError),
        ([[1j]], 2, TypeError),
        ([[1]], -1, lievae.OrderError),
        ([[1]], 10**30, lievae.OrderError),
    ],
)
def test_bad_input_is_a_typed_error(x: Any, order: int, error: type[Exception]) -> None:
    with pytest.raises(error):
        lievae.bch(x, [[1]], order)


def test_a_decoders_exception_reaches_the_caller() -> None:
    with pytest.raises(ZeroDivisionError):
        lievae.pullback_metric(SimpleNamespace(jvp=lambda *_: 1 / 0), [[1]])


def test_other_threads_run_meanwhile() -> None:
    worker = threading.Thread(target=lievae.expm, args=(np.full((800, 800), -1e6) * np.eye(800),))
    worker.start()
    turns = 0
    while worker.is_alive():
        worker.join(1e-3)
        turns += 1
    assert turns > 5
