"""The workloads as a PyTorch user writes them. `jit` is torch.compile or nothing."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from in_torch import Function, Jit, with_gradients
from torch import Tensor

# torch.compile unrolls long loops, and takes no second derivatives.
NOT_COMPILED = {"heston", "neo_hookean", "kuramoto", "american_put"}


def heston(jit: Jit) -> Function:
    def price(p: Tensor, z: Tensor) -> Tensor:
        s, v, kappa, theta, xi, rho, rate = p
        dt, total, other = 1 / z.shape[1], 0, (1 - rho * rho).sqrt()
        for a, b in z.permute(1, 2, 0).contiguous():
            positive = v.clamp(min=1e-4)
            vol = (positive * dt).sqrt()
            s = s * ((rate - positive / 2) * dt + vol * a).exp()
            v = v + kappa * (theta - positive) * dt + xi * vol * (rho * a + other * b)
            total = total + s
        return (-rate).exp() * (total * dt - 100).relu().mean()

    return with_gradients(price, 1)


def sph(jit: Jit) -> Function:
    def energy(x: Tensor, v: Tensor, near: Tensor) -> Tensor:
        def of_neighbours(t: Tensor) -> Tensor:
            return t.index_select(0, near.flatten()).unflatten(0, near.shape)

        d = x[:, None] - of_neighbours(x)
        r = d.norm(dim=2)
        q = (1 - r / 2).relu()
        density = 0.42 * (1 + (q**4 * (2 * r + 1)).sum(1))
        pressure = 10 * (density**7 - 1) / density**2
        drag = 0.5 * (of_neighbours(v) - v[:, None]) / of_neighbours(density)[..., None]
        a = (
            (2.1 * q**3)[..., None] * ((pressure[:, None] + of_neighbours(pressure))[..., None] * d + drag)
        ).sum(1)
        return (v + 0.05 * a).square().sum() / 2

    return with_gradients(jit(energy), 2)


def lattice_boltzmann(jit: Jit) -> Function:
    moves = list(zip([0, 0, 1, 0, -1, 1, 1, -1, -1], [0, 1, 0, -1, 0, 1, -1, -1, 1]))
    c, w = torch.tensor(moves).float(), torch.tensor([16, 4, 4, 4, 4, 1, 1, 1, 1])[:, None, None] / 36

    @jit
    def step(f: Tensor, solid: Tensor) -> Tensor:
        rho = f.sum(0)
        u = torch.tensordot(c.T, f, 1) / rho
        cu = torch.tensordot(3 * c, u, 1)
        equilibrium = w * rho * (1 + cu + cu * cu / 2 - 1.5 * u.square().sum(0))
        after = torch.where(solid, f[[0, 3, 4, 1, 2, 7, 8, 5, 6]], f.lerp(equilibrium, 1.2))
        return torch.stack([a.roll(move, (0, 1)) for a, move in zip(after, moves)])

    def run(f: Tensor, solid: Tensor) -> tuple[Tensor, ...]:
        for _ in range(20):
            f = step(f, solid)
        return (f,)

    return run


def neo_hookean(jit: Jit) -> Function:
    def energy(x: Tensor, corners: Tensor, inverse: Tensor) -> Tensor:
        p = F.embedding(corners, x)
        f = (p[:, 1:] - p[:, :1]).mT @ inverse
        a, b, c = f.unbind(1)
        log_j = (a * torch.linalg.cross(b, c)).sum(1).log()
        return ((f.square().sum((1, 2)) - 3) / 2 - log_j + 2 * log_j.square()).sum()

    def run(x: Tensor, corners: Tensor, inverse: Tensor, direction: Tensor) -> tuple[Tensor, ...]:
        slope, pull, value = torch.func.vjp(
            lambda y: torch.func.grad_and_value(energy)(y, corners, inverse), x, has_aux=True
        )
        return value, slope, pull(direction)[0]

    return run


def hmc(jit: Jit) -> Function:
    def potential(
        ability: Tensor,
        difficulty: Tensor,
        log_slope: Tensor,
        student: Tensor,
        question: Tensor,
        correct: Tensor,
    ) -> Tensor:
        logits = log_slope.exp().index_select(1, question) * (
            ability.index_select(1, student) - difficulty.index_select(1, question)
        )
        prior = ability.square().sum() / 2 + difficulty.square().sum() / 2 + 2 * log_slope.square().sum()
        return prior + (F.softplus(logits) - correct * logits).sum()

    slopes = with_gradients(jit(potential), 3)

    def run(*args: Tensor) -> Sequence[Tensor]:
        z: Sequence[Tensor]
        p: Sequence[Tensor]
        z, p = args[:3], args[3:6]
        for _ in range(10):
            z = [a + 0.01 * b for a, b in zip(z, p)]
            p = [a - 0.02 * g for a, g in zip(p, slopes(*z, *args[6:])[1:])]
            z = [a + 0.01 * b for a, b in zip(z, p)]
        return z

    return run


def angular_symmetry(jit: Jit) -> Function:
    def energy(x: Tensor, head: Tensor, near: Tensor, radii: Tensor, angles: Tensor) -> Tensor:
        j, k = torch.tril_indices(near.shape[1], near.shape[1], -1)
        d = F.embedding(near, x) - x[:, None]
        r = d.norm(dim=2)
        cutoff = torch.where(r < 3.5, ((math.pi * r / 3.5).cos() + 1) / 2, 0)
        rj, rk = r[:, j], r[:, k]
        theta = (0.95 * (d @ d.mT)[:, j, k] / (rj * rk)).acos()
        radial = (2 * cutoff[:, j] * cutoff[:, k])[..., None] * (
            -4 * (((rj + rk) / 2)[..., None] - radii).square()
        ).exp()
        angular = ((1 + (theta[..., None] - angles).cos()) / 2) ** 8
        return (radial.mT @ angular * head).sum((1, 2)).tanh().square().sum()

    return with_gradients(jit(energy), 2)


def kuramoto(jit: Jit) -> Function:
    def loss(coupling: Tensor, lag: Tensor, frequency: Tensor, phase: Tensor, observed: Tensor) -> Tensor:
        def velocity(p: Tensor) -> Tensor:
            return frequency + (coupling * (p - p[:, None] - lag).sin()).mean(1)

        path, dt = [], 0.1
        for _ in observed:
            k1 = velocity(phase)
            k2 = velocity(phase + dt / 2 * k1)
            k3 = velocity(phase + dt / 2 * k2)
            phase = phase + dt / 6 * (k1 + 2 * k2 + 2 * k3 + velocity(phase + dt * k3))
            path.append(phase)
        return (1 - (torch.stack(path) - observed).cos()).mean()

    return with_gradients(loss, 3)


def american_put(jit: Jit) -> Function:
    def price(spot: Tensor, vol: Tensor, strike: Tensor, expiry: Tensor, steps: int = 128) -> Tensor:
        up, growth = (vol * (expiry / steps).sqrt()).exp(), (0.04 * expiry / steps).exp()
        p = (growth - 1 / up) / (up - 1 / up)
        s, rise, fall = (
            spot * up ** (2 * torch.arange(steps + 1)[:, None] - steps),
            p / growth,
            (1 - p) / growth,
        )
        value = (strike - s).relu()
        for _ in range(steps):
            s = s[:-1] * up
            value = torch.maximum(rise * value[1:] + fall * value[:-1], strike - s)
        return value[0]

    return lambda *args: with_gradients(price, 2, seeded=True)(*args, torch.ones_like(args[0]))
