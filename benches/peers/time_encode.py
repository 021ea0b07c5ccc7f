"""`lievae encode` in PyTorch, with and without the reconstructions.

    python benches/peers/time_encode.py RUN images.npy out.npz

It prints JSON: the seconds of each job in each mode, from the images in memory to the file on the
disk, after a first batch has warmed up and compiled everything.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from time_diagnose import load

BATCH = 50


@torch.no_grad()
def main() -> None:
    run, data, out = map(Path, sys.argv[1:])
    model, images = load(run, torch.float32), torch.from_numpy(np.load(data)).permute(0, 3, 1, 2)
    model.eval()

    def encode(batch: Tensor) -> tuple[Tensor, ...]:
        x = batch / 255
        return *model.group_encoder(model.image_encoder(x)), model.discrete_encoder(x)

    def decode(mu: Tensor, logits: Tensor) -> Tensor:
        code = F.one_hot(logits.argmax(1), logits.shape[1]).float()
        return model.decode(mu, code).permute(0, 2, 3, 1)

    def export(images: Tensor, encode: Callable, decode: Callable | None) -> float:
        start = time.perf_counter()
        mu, logvar, logits = map(torch.cat, zip(*map(encode, images.split(BATCH))))
        arrays = {"mu": mu, "logvar": logvar, "logits": logits}
        if decode:
            arrays["reconstruction"] = room[: len(images)]
            for part, *codes in zip(*(x.split(BATCH) for x in (room, mu, logits))):
                part.copy_(decode(*codes))
        with out.open("wb") as file:
            np.savez(file, allow_pickle=False, **{key: x.numpy() for key, x in arrays.items()})
            os.fsync(file.fileno())
        return time.perf_counter() - start

    room = torch.zeros(images.permute(0, 2, 3, 1).shape)
    seconds: dict[str, dict[str, float]] = {"encode": {}, "reconstruct": {}}
    modes: dict[str, Callable] = {"eager": lambda function: function, "compiled": torch.compile}
    for mode, prepare in modes.items():
        encoder, decoder = prepare(encode), prepare(decode)
        export(images[: 2 * BATCH], encoder, decoder)
        seconds["encode"][mode] = export(images, encoder, None)
        seconds["reconstruct"][mode] = export(images, encoder, decoder)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
