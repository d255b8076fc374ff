"""The workloads as a PyTorch user writes them. `jit` is torch.compile or nothing."""

import torch
from in_torch import Function, Jit, with_gradients
from torch import Tensor

NOT_COMPILED = {"fft2", "spectral"}


def solve(jit: Jit) -> Function:
    return jit(lambda a, b: (torch.linalg.solve(a, b),))


def cholesky(jit: Jit) -> Function:
    return jit(lambda a: (torch.linalg.cholesky(a),))


def triangular(jit: Jit) -> Function:
    return jit(lambda a, b: (torch.linalg.solve_triangular(a, b, upper=False),))


def inverse(jit: Jit) -> Function:
    return jit(lambda a: (torch.linalg.inv(a),))


def solve_grad(jit: Jit) -> Function:
    return with_gradients(jit(lambda a, b: torch.linalg.solve(a, b).square().sum()), 2)


def cholesky_grad(jit: Jit) -> Function:
    return with_gradients(jit(lambda a, w: (torch.linalg.cholesky(a) * w).sum()), 1)


def triangular_grad(jit: Jit) -> Function:
    return with_gradients(jit(lambda a, b: torch.linalg.solve_triangular(a, b, upper=False).square().sum()), 2)


def inverse_grad(jit: Jit) -> Function:
    return with_gradients(jit(lambda a, w: (torch.linalg.inv(a) * w).sum()), 1)


def qr(jit: Jit) -> Function:
    return jit(lambda a: tuple(torch.linalg.qr(a)))


def eigh(jit: Jit) -> Function:
    def run(a: Tensor) -> tuple[Tensor, ...]:
        w, v = torch.linalg.eigh(a)
        return w, v.abs()

    return jit(run)


def svd(jit: Jit) -> Function:
    def run(a: Tensor) -> tuple[Tensor, ...]:
        u, s, vh = torch.linalg.svd(a, full_matrices=False)
        return u.abs(), s, vh.abs()

    return jit(run)


small_solves = solve_grad


def small_eighs(jit: Jit) -> Function:
    def loss(a: Tensor, weight: Tensor) -> Tensor:
        w, v = torch.linalg.eigh(a)
        total: Tensor = (w**3).sum() + (v * v * weight).sum()
        return total

    return with_gradients(jit(lambda a, weight: loss((a + a.mT) / 2, weight)), 1)


def fft2(jit: Jit) -> Function:
    def run(re: Tensor, im: Tensor) -> tuple[Tensor, ...]:
        z = torch.fft.fft2(torch.complex(re, im))
        return z.real, z.imag

    return jit(run)


def spectral(jit: Jit) -> Function:
    def loss(u: Tensor, target: Tensor) -> Tensor:
        n = len(u)
        kx, ky = 2 * torch.pi * torch.fft.fftfreq(n, 1 / n), 2 * torch.pi * torch.fft.rfftfreq(n, 1 / n)
        damping = 1 / (1 + 1e-5 * (kx[:, None] ** 2 + ky**2))
        for _ in range(20):
            u = torch.fft.irfft2(damping * torch.fft.rfft2(u + 0.1 * (u - u**3)), (n, n))
        return (u - target).square().mean()

    return with_gradients(jit(loss), 1)
