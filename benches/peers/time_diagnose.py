"""`lievae diagnose --at-mean` in PyTorch: the peer to time, and a second opinion on its numbers.

    python benches/peers/time_diagnose.py RUN images.npy [--mode compile] [--precision f64]

It prints JSON: each pair's mean D, Delta and U, each image's uncertainty, and the seconds that they
took after a first batch has warmed up and compiled everything.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import time
import tomllib
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from torch_model import PRESETS, Model, taylor_expm


def tangents(model: Model, state: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """The images of B states, and their derivatives along B x d directions, on one shared pass."""
    decoder, lead = model.decoder, directions.shape[:2]

    def gated(tangent: Tensor, value: Tensor) -> Tensor:
        return (tangent.unflatten(0, lead) * (value > 0)[:, None]).flatten(0, 1)

    value = decoder.hidden(state.flatten(1))
    tangent = gated(F.linear(directions.flatten(0, 1).flatten(1), decoder.hidden.weight), value)
    value = decoder.expand(F.relu(value)).unflatten(1, (64, 4, 4))
    tangent = F.linear(tangent, decoder.expand.weight).unflatten(1, (64, 4, 4))
    for layer in decoder.deconv:
        assert isinstance(layer, torch.nn.ConvTranspose2d)
        tangent = gated(tangent, value).contiguous(memory_format=torch.channels_last)
        tangent = F.conv_transpose2d(tangent, layer.weight, stride=2, padding=1)
        value = layer(F.relu(value).contiguous(memory_format=torch.channels_last))
    image = value.sigmoid()
    return image, tangent.unflatten(0, lead) * (image * (1 - image))[:, None]


def diagnose(model: Model, x: Tensor) -> tuple[Tensor, ...]:
    """D, Delta and U by image and pair, and each image's map of uncertainty and squared error."""
    s, (i, j), generators = model.s, model.pairs, model.generators
    z_hat = model.image_encoder(x)
    t = model.group_encoder(z_hat)[0]
    code = F.one_hot(model.discrete_encoder(x).argmax(1), s.categories).to(x.dtype)
    e_s = model.embedding(code)
    state = (z_hat.view(-1, s.n, s.n) @ e_s)[:, None]

    scaled = t[:, :, None, None] * generators
    g = model.expm(scaled)
    forth, back = g[:, i] @ g[:, j], g[:, j] @ g[:, i]
    d = torch.linalg.matrix_norm(model.expm(scaled[:, i] + scaled[:, j]) - forth)
    swapped = torch.cat([forth @ state, back @ state]).flatten(0, 1)
    first, second = model.decoder(swapped).sigmoid().chunk(2)
    squares = (first - second).square().sum(1).unflatten(0, d.shape)

    # exp [X, A; 0, X] holds the derivative of exp at X along A in its upper right block.
    whole = scaled.sum(1, keepdim=True).expand_as(scaled)
    upper = torch.cat([whole, generators.expand_as(scaled)], 3)
    blocks = model.expm(torch.cat([upper, F.pad(whole, (s.n, 0))], 2))[:, :, : s.n]
    image, jacobian = tangents(
        model, blocks[:, 0, :, : s.n] @ e_s, blocks[..., s.n :] @ e_s[:, None]
    )
    jacobian = jacobian.permute(0, 1, 3, 4, 2).flatten(2)
    metric = jacobian @ jacobian.mT
    a, b, c = metric[:, i, i], metric[:, i, j], metric[:, j, j]
    u = ((a + c) / 2 + torch.hypot((a - c) / 2, b)).sqrt()
    error = (image - x).square().sum((1, 2, 3))
    return d, squares.sum((2, 3)).sqrt(), u, squares.mean(1).sqrt(), error


def load(run: Path, dtype: torch.dtype) -> Model:
    ours = tomllib.loads((run / "config.toml").read_text())
    sizes = {"n": ours["n"], "d": ours["d"], "columns": ours.get("columns", ours["n"])}
    settings = dataclasses.replace(PRESETS[ours["preset"]], **sizes)
    model = Model(settings, torch.matrix_exp if dtype == torch.float64 else taylor_expm)
    model.load_state_dict(load_file(run / "model.safetensors"))
    model.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model.requires_grad_(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--mode", choices=["eager", "compile"], default="eager")
    parser.add_argument("--precision", choices=["f32", "f64"], default="f32")
    parser.add_argument("--batch", type=int, default=2)
    args = parser.parse_args()

    dtype = torch.float64 if args.precision == "f64" else torch.float32
    model = load(args.run, dtype)
    step = torch.compile(diagnose) if args.mode == "compile" else diagnose
    images = torch.from_numpy(np.load(args.images)).permute(0, 3, 1, 2)

    with torch.no_grad():
        step(model, images[: args.batch].to(dtype) / 255)
        start, results = time.perf_counter(), []
        for batch in images.split(args.batch):
            d, delta, u, maps, _ = step(model, batch.to(dtype) / 255)
            results.append((d, delta, u, torch.linalg.matrix_norm(maps)))
        *pairs, uncertainty = (torch.cat(each).double() for each in zip(*results))
        found = {name: each.mean(0).tolist() for name, each in zip(("d", "delta", "u"), pairs)}
    seconds = time.perf_counter() - start
    print(json.dumps({**found, "uncertainty": uncertainty.tolist(), "seconds": seconds}))


if __name__ == "__main__":
    main()
