"""The models of docs/baselines.md in PyTorch, as peers to time: each gives the loss of a batch."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from torch_model import ImageDecoder, ImageEncoder, Settings, recon_loss, wide

SECTION = 16


def sample(mu: Tensor, logvar: Tensor) -> tuple[Tensor, Tensor]:
    """Latents, and the KL term."""
    kl = (mu.square() + logvar.exp() - 1 - logvar).sum() / (2 * len(mu))
    return mu + (logvar / 2).exp() * torch.randn_like(mu), kl


def products(matrices: Tensor) -> Tensor:
    return torch.einsum("iab,jbc->iajc", matrices, matrices)


def commute(matrices: Tensor) -> Tensor:
    each = products(matrices)
    return (each - each.transpose(0, 2)).square().sum() / len(matrices) ** 2


class BetaVae(nn.Module):
    def __init__(self, s: Settings, _: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.s = s
        self.image_encoder = ImageEncoder(s, 2 * s.d)
        self.decoder = ImageDecoder(s, s.d)

    def forward(self, x: Tensor) -> Tensor:
        t, kl = sample(*wide(self.image_encoder(x)).chunk(2, 1))
        return recon_loss(self.s, wide(self.decoder(t)), x) + 4 * kl


class ClgVae(nn.Module):
    def __init__(self, s: Settings, expm: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.s, self.expm, size = s, expm, s.n * s.n
        self.image_encoder = ImageEncoder(s, size)
        self.mu_encoder, self.logvar_encoder = (
            nn.Sequential(nn.Linear(size, 4 * size), nn.ReLU(), nn.Linear(4 * size, s.d))
            for _ in range(2)
        )
        self.decoder = ImageDecoder(s, size)
        self.generators = nn.Parameter(1e-3 * torch.randn(s.d, s.n, s.n))

    def group(self, t: Tensor) -> Tensor:
        return self.expm(torch.einsum("bj,jmn->bmn", t, self.generators))

    def step(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, the latents, and their means beside their deviations."""
        z_hat = wide(self.image_encoder(x))
        mu, logvar = wide(self.mu_encoder(z_hat)), wide(self.logvar_encoder(z_hat))
        t, kl = sample(mu, logvar)
        with torch.autocast(x.device.type, enabled=False):
            g, g_hat = self.group(t), z_hat.view(-1, self.s.n, self.s.n)
            norms = products(self.generators).square().sum((1, 3))
        hessian = (norms.sum() - norms.trace()) / self.s.d**2
        state = torch.where(torch.rand((), device=x.device) < 0.2, g_hat, g)
        loss = recon_loss(self.s, wide(self.decoder(state)), x)
        loss = loss + self.s.alpha * (g - g_hat).square().sum() / len(x)
        return loss + kl + 20 * hessian, t, torch.cat([mu, (logvar / 2).exp()], 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.step(x)[0]


class Cfasl(ClgVae):
    def __init__(self, s: Settings, expm: Callable[[Tensor], Tensor]) -> None:
        super().__init__(s, expm)
        # Large enough that t·exp(L) − t, as written, is not zero.
        self.codebook = nn.Parameter(1e-2 * torch.randn(s.d * SECTION, s.d, s.d))
        self.selector = nn.Linear(4 * s.d, (2 + SECTION) * s.d)

    def codebook_terms(self, t: Tensor) -> Tensor:
        d = self.s.d
        moves = t @ self.expm(self.codebook) - t
        squares, units = moves.square(), F.normalize(moves, dim=2).view(d, -1, d)
        parallel = -((units @ units.mT).square() + 1e-9).log().mean()
        choice = torch.randint(SECTION, (d,), device=t.device)
        chosen = units.view(d, SECTION, -1, d)[torch.arange(d, device=t.device), choice]
        scatter = (chosen.mT @ chosen).flatten(1) / len(t)
        gram = scatter @ scatter.T
        sparse = (squares.sum(2) - squares.amax(2)).square().mean()
        return parallel + sparse + (gram.sum() - gram.trace() + commute(self.codebook)) / d**2

    def forward(self, x: Tensor) -> Tensor:
        loss, t, moments = self.step(x)
        d, paired = self.s.d, slice(len(x) // 2 * 2)
        first, second = t[paired].chunk(2)
        selected = wide(self.selector(torch.cat(moments[paired].chunk(2), 1)))
        with torch.autocast(x.device.type, enabled=False):
            on = selected[:, 1 : 2 * d : 2] - selected[:, : 2 * d : 2]
            switch = ((on + torch.rand_like(on).logit(1e-6)) / 1e-4).sigmoid()
            shares = switch[..., None] * selected[:, 2 * d :].unflatten(1, (d, -1)).softmax(2)
            a = torch.einsum("bj,jmn->bmn", shares.flatten(1), self.codebook)
            moved = (torch.cat([second, first])[:, None] @ self.expm(torch.cat([-a, a])))[:, 0]
            section = F.softplus(torch.where((first - second).abs() > 0.2, -on, on)).sum(1).mean()
            loss = loss + section + self.codebook_terms(t) + 20 * commute(self.generators)
            g = self.group(moved)
        again = recon_loss(self.s, wide(self.decoder(g)), x[paired])
        return loss + 2 * F.mse_loss(moved, t[paired]) + 0.1 * again


BASELINES = {"beta-vae": BetaVae, "clg-vae": ClgVae, "cfasl": Cfasl}
