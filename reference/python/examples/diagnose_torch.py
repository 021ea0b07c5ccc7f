"""Diagnose the generators and the decoder of a PyTorch model. Put your own in place of `main`'s."""

import itertools
from typing import Any

import lievae
import numpy as np
import torch


class TorchDecoder:
    """A float64 module of flattened states, as a `lievae.Decoder`."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module

    def decode(self, state: Any) -> Any:
        return self.module(torch.tensor(state).flatten()).detach().numpy()

    def jvp(self, state: Any, direction: Any) -> Any:
        point, tangent = (torch.tensor(m).flatten() for m in (state, direction))
        return torch.autograd.functional.jvp(self.module, point, tangent)[1].numpy()


def diagnose(generators: Any, decoder: lievae.Decoder, t: Any, e_s: Any) -> None:
    algebra = lievae.LieAlgebra(generators, tolerance=1e-2)
    print(f"dimension {algebra.dimension}, closure residual {algebra.closure_residual:.1e}")
    print("Killing signature (+, -, 0):", algebra.killing_signature())
    print("centre:", len(algebra.centre()), "derived series:", *map(len, algebra.derived_series()))
    metric = lievae.latent_metric(decoder, generators, t, e_s)
    state = lievae.group_element(generators, t) @ e_s
    for i, j in itertools.combinations(range(len(t)), 2):
        x, y = t[i] * generators[i], t[j] * generators[j]
        d, u = lievae.bch_deviation(x, y), lievae.pair_uncertainty(metric, i, j)
        delta = lievae.decoded_order_swap(decoder, x, y, state)
        print(f"pair {i}, {j}: BCH deviation {d:.2e}, order swap {delta:.2e}, U {u:.2e}")


def main() -> None:
    torch.manual_seed(0)
    turns = torch.tensor(np.cross(np.eye(3)[:, None], np.eye(3)))
    generators = torch.nn.Parameter(turns + 1e-4 * torch.randn(3, 3, 3))
    module = torch.nn.Sequential(torch.nn.Linear(9, 32), torch.nn.Tanh(), torch.nn.Linear(32, 64))
    decoder = TorchDecoder(module.double().eval())
    diagnose(generators.detach().numpy(), decoder, np.array([0.3, -0.5, 0.2]), np.eye(3))


if __name__ == "__main__":
    main()
