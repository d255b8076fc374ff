"""Each workload's sizes and arguments."""

# ruff: noqa: E741
import math

import numpy as np
from inputs import Array, Arrays, Workloads, f32, rng, weight

from fresh.tensors import uniform


def filters(*shape: int) -> Array:
    return f32(*shape, scale=math.prod(shape[1:]) ** -0.5)


def linears(*shape: int) -> Array:
    """A stack of weights whose last axis is the input's."""
    return f32(*shape, scale=shape[-1] ** -0.5)


def bits(share: float, *shape: int) -> Array:
    return (uniform(0, 1, *shape) < share).astype("float32")


def sinusoids(tasks: int, shots: int) -> Arrays:
    """Each task's support and query points, and their values."""
    x = uniform(-5, 5, tasks, 2, shots)
    return [x, uniform(0.1, 5, tasks, 1, 1) * np.sin(x + uniform(0, 3.14, tasks, 1, 1))]


WORKLOADS: Workloads = {
    "wavenet": (
        dict(Q=256, C=32, L=8, S=64, B=2, N=1024),
        lambda Q, C, L, S, B, N: [
            f32(Q, C),
            f32(L, 2 * C, C, 2, scale=(2 * C) ** -0.5),
            linears(L, C, C),
            linears(L, S, C),
            linears(Q, S),
            rng.integers(0, Q, (B, N + 1)),
        ],
    ),
    "diffusion_unet": (
        dict(C=32, E=16, B=4, H=16, W=16),
        lambda C, E, B, H, W: [
            filters(C, 3, 3, 3),
            filters(C, C, 3, 3),
            filters(2 * C, C, 3, 3),
            filters(2 * C, 2 * C, 3, 3),
            filters(2 * C, C, 2, 2),
            filters(C, 2 * C, 3, 3),
            filters(3, C, 3, 3),
            weight(2 * E, 2 * C),
            f32(B, 3, 2 * H, 2 * W),
            f32(B, 3, 2 * H, 2 * W),
            uniform(0.05, 0.95, B),
        ],
    ),
    "iwae_training": (
        dict(X=784, H=200, Z=50, S=3, B=20, K=10),
        lambda X, H, Z, S, B, K: [
            weight(X, H),
            f32(H, 2 * Z, scale=0.02),
            weight(Z, H),
            f32(H, X, scale=0.02),
            f32(X, scale=0.1) - 1,
            bits(0.15, S, B, X),
            f32(S, K, B, Z),
        ],
    ),
    "wgan_gp": (
        dict(C=32, B=8),
        lambda C, B: [
            filters(C, 3, 4, 4),
            filters(2 * C, C, 4, 4),
            filters(4 * C, 2 * C, 4, 4),
            linears(64 * C),
            f32(B, 3, 32, 32),
            f32(B, 3, 32, 32, scale=0.5),
            uniform(0, 1, B),
        ],
    ),
    "maml": (
        dict(H=40, T=64, K=20),
        lambda H, T, K: [
            f32(H, scale=0.5),
            f32(H, scale=0.5),
            weight(H, H),
            f32(H, scale=0.1),
            linears(H),
            *sinusoids(T, K),
        ],
    ),
    "ffjord": (
        dict(D=8, H=64, B=256),
        lambda D, H, B: [
            weight(D, H),
            f32(H),
            weight(H, H),
            weight(H, D),
            f32(B, D),
            2 * bits(0.5, B, D) - 1,
        ],
    ),
    "neural_turing": (
        dict(I=8, M=20, H=100, N=128, L=16, B=16),
        lambda I, M, H, N, L, B: [
            weight(I + M, H),
            weight(H, 4 * M + 12),
            weight(H + M, I),
            f32(N, M, scale=0.5),
            bits(0.5, L, B, I),
            bits(0.5, L, B, I),
        ],
    ),
    "slot_attention": (
        dict(B=8, N=1024, D=64, H=128, K=7),
        lambda B, N, D, H, K: [
            f32(B, N, D),
            linears(3, D, D),
            linears(2, 3 * D, D),
            weight(D, H),
            weight(H, D),
            f32(B, K, D),
            f32(B, K, D),
        ],
    ),
    "llama_decode": (
        dict(V=8000, D=512, L=4, G=2, R=4, E=32, F=1408, B=4, N=511),
        lambda V, D, L, G, R, E, F, B, N: [
            f32(V, D, scale=0.5),
            uniform(0.8, 1.2, L, 2, D),
            linears(L, G, R, 2 * E, D),
            linears(L, 2, G, 2 * E, D),
            linears(L, D, G * R * 2 * E),
            linears(L, 2 * F, D),
            linears(L, D, F),
            uniform(0.8, 1.2, D),
            f32(L, B, G, N, 2 * E),
            f32(L, B, G, N, 2 * E),
            rng.integers(0, V, B),
        ],
    ),
    "dp_sgd": (
        dict(C=16, K=32, H=32, B=128),
        lambda C, K, H, B: [
            filters(C, 1, 8, 8),
            filters(K, C, 4, 4),
            weight(16 * K, H),
            weight(H, 10),
            f32(B, 1, 28, 28),
            rng.integers(0, 10, B),
        ],
    ),
}
