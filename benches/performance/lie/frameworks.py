"""The exponential and its derivative in SciPy, PyTorch and JAX, with the arrays already theirs."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.scipy.linalg
import numpy as np
import scipy.linalg
import torch

from .peers import Array, each

torch.set_num_threads(1)


@cache
def compiled(name: str, batched: bool) -> list[Callable[..., Any]]:
    function = getattr(jax.scipy.linalg, name)
    if not batched:
        return [jax.jit(function)]
    # Under vmap every branch and all 16 squarings run, so lax.map is timed too.
    return [
        jax.jit(jax.vmap(function)),
        jax.jit(lambda *stacks: jax.lax.map(lambda item: function(*item), stacks)),
    ]


def in_jax(name: str, *arrays: Array) -> list[Callable[[], Any]]:
    def finished(function: Callable[..., Any]) -> Any:
        return jax.block_until_ready(function(*placed))

    placed = jax.device_put(arrays)
    calls = [partial(finished, function) for function in compiled(name, arrays[0].ndim > 2)]
    for call in calls:
        call()  # compiles
    return [*calls]


def expm(a: Array) -> list[Callable[[], Any]]:
    tensor = torch.tensor(a)
    return [lambda: scipy.linalg.expm(a), lambda: torch.matrix_exp(tensor), *in_jax("expm", a)]


def expm1(a: Array) -> list[Callable[[], Any]]:
    identity = np.eye(a.shape[-1])
    return [partial(lambda call: np.asarray(call()) - identity, call) for call in expm(a)]


def expm_frechet(a: Array, e: Array) -> list[Callable[[], Any]]:
    leaf, direction = torch.tensor(a).mT.contiguous().requires_grad_(), torch.tensor(e)

    def there_and_back() -> Any:
        g = torch.matrix_exp(leaf)
        return g.detach().mT, *torch.autograd.grad(g, leaf, direction)

    in_scipy = each(partial(scipy.linalg.expm_frechet, check_finite=False))
    return [lambda: in_scipy(a, e), there_and_back, *in_jax("expm_frechet", a, e)]


def expm_adjoint(a: Array, g: Array) -> list[Callable[[], Any]]:
    return [partial(lambda call: call()[1], call) for call in expm_frechet(a.mT.copy(), g)]
