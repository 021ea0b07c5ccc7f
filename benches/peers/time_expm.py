"""The sizes, the norms and the calls by which SciPy, PyTorch and JAX are timed: f64, on one core.

expm_frechet returns both exp(A) and L(A, E); torch does so by a forward and a backward pass.
Import this before NumPy, since it sets the libraries' threads.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # where set, they slow SciPy down
    os.environ.pop(pinned, None)
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
os.environ.update(
    JAX_PLATFORMS="cpu", JAX_ENABLE_X64="1", XLA_FLAGS="--xla_cpu_multi_thread_eigen=false"
)
if hasattr(os, "sched_setaffinity"):  # XLA sizes its thread pools by the cores it may use
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import jax
import jax.scipy.linalg
import numpy as np
import scipy.linalg
import torch
from numpy.typing import NDArray

Mat: TypeAlias = NDArray[np.float64]
SHAPES = {f"n={n}": (n, n) for n in (3, 10, 20, 100)} | {"batch=256,n=20": (256, 20, 20)}
NORMS = (0.01, 1.0, 10.0)
torch.set_num_threads(1)


def finished(function: Callable[..., Any], *arguments: Any) -> Any:
    return jax.block_until_ready(function(*arguments))


def calls(a: Mat, e: Mat) -> dict[tuple[str, str], Callable[[], Any]]:
    """A call for each peer and operation."""
    ta, te, ja, je = torch.tensor(a), torch.tensor(e), jax.device_put(a), jax.device_put(e)
    leaf = ta.mT.contiguous().requires_grad_()
    pairs = list(zip(a, e)) if a.ndim == 3 else [(a, e)]
    # Under vmap every branch and all 16 squarings run, so lax.map is timed too.
    batchers: dict[str, Callable[..., Any]] = {"jax": lambda f: f}
    if a.ndim == 3:
        batchers = {
            "jax": jax.vmap,
            "jax_map": lambda f: lambda *m: jax.lax.map(lambda x: f(*x), m),
        }
    table: dict[tuple[str, str], Callable[[], Any]] = {
        ("scipy", "expm"): lambda: scipy.linalg.expm(a),
        ("scipy", "expm_frechet"): lambda: [
            scipy.linalg.expm_frechet(*p, check_finite=False) for p in pairs
        ],
        ("torch", "expm"): lambda: torch.matrix_exp(ta),
        ("torch", "expm_frechet"): lambda: torch.autograd.grad(torch.matrix_exp(leaf), leaf, te),
    }
    for peer, batch in batchers.items():
        for op, args in (("expm", (ja,)), ("expm_frechet", (ja, je))):
            table[peer, op] = partial(
                finished, jax.jit(batch(getattr(jax.scipy.linalg, op))), *args
            )
    return table
