"""Inception's pooled features by timm and by pytorch-fid, from N×H×W×C bytes."""

from __future__ import annotations

from collections.abc import Callable
from unittest import mock

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from pytorch_fid import inception

REPOSITORY = "timm/inception_v3.tv_in1k"

Weights = dict[str, torch.Tensor]
Network = Callable[[torch.Tensor], torch.Tensor]


def standard_weights() -> str:
    return hf_hub_download(REPOSITORY, "model.safetensors")


def of_timm(weights: Weights) -> torch.nn.Module:
    """It takes 299×299 in [−1, 1]."""
    model = timm.create_model("inception_v3", num_classes=0).eval()
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    return model


def resizing(model: Network) -> Network:
    return lambda x: model(2 * torch.nn.functional.interpolate(x, (299, 299), mode="bilinear") - 1)


def of_pytorch_fid(weights: Weights) -> Network:
    """The package's own network and resizing, with these weights in place of its download."""
    with mock.patch.object(inception, "load_state_dict_from_url", return_value=weights):
        model = inception.InceptionV3().eval()
    return lambda x: model(x)[0].flatten(1)


def features(network: Network, images: np.ndarray, batch: int = 8) -> np.ndarray:
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2).expand(-1, 3, -1, -1)
    with torch.no_grad():
        return torch.cat([network(part / 255) for part in pixels.split(batch)]).numpy()
