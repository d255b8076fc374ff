"""Each workload's sizes and arguments."""

# ruff: noqa: E741
import numpy as np
from inputs import Array, Workloads, f32, rng

from fresh.tensors import others, uniform, unit


def boxes(n: int) -> Array:
    corner = uniform(0, 0.6, n, 2)
    return np.concatenate((corner, corner + uniform(0.1, 0.4, n, 2)), 1)


WORKLOADS: Workloads = {
    "chamfer": (dict(B=4, N=1024, M=768), lambda B, N, M: [f32(B, N, 3), f32(B, M, 3)]),
    "volume_render": (
        dict(R=2048, S=96),
        lambda R, S: [f32(R, S), f32(R, S, 3), uniform(0.01, 0.05, R, S), uniform(0, 1, R, 3)],
    ),
    "hash_grid": (
        dict(L=12, H=16384, C=2, N=8192),
        lambda L, H, C, N: [
            f32(L, H, C),
            f32(L, C),
            uniform(0, 1, N, 3),
            np.floor(16 * 1.35 ** np.arange(L)).astype("float32"),
            f32(N),
        ],
    ),
    "ssim": (
        dict(B=2, C=3, H=192, W=192),
        lambda B, C, H, W: [uniform(0, 1, B, C, H, W), uniform(0, 1, B, C, H, W)],
    ),
    "deformable_conv": (
        dict(B=2, C=24, H=24, W=24, K=32),
        lambda B, C, H, W, K: [
            f32(B, C, H, W),
            np.round(f32(B, 18, H, W)) + uniform(0.02, 0.98, B, 18, H, W),
            uniform(0, 1, B, 9, H, W),
            f32(K, C, 3, 3, scale=0.1),
        ],
    ),
    "cost_volume": (
        dict(B=2, C=32, H=48, W=64),
        lambda B, C, H, W: [f32(B, C, H, W), f32(B, C, H, W), f32(B, 2, H, W)],
    ),
    "splatting": (
        dict(G=200, H=64, W=64),
        lambda G, H, W: [
            uniform(0, 1, G, 2),
            uniform(-3.2, -2.2, G, 2),
            uniform(0, 3, G),
            f32(G),
            uniform(0, 1, G, 3),
            uniform(0, 1, H, W, 3),
        ],
    ),
    "matching_cost": (
        dict(N=3600, C=92, M=150),
        lambda N, C, M: [f32(N, C), boxes(N), rng.integers(0, C, M), boxes(M)],
    ),
    "neighbour_attention": (
        dict(A=4, H=28, W=28, D=32),
        lambda A, H, W, D: [f32(A, H, W, D), f32(A, H, W, D), f32(A, H, W, D), f32(A, 9, 9, scale=0.3)],
    ),
    "kpconv": (
        dict(N=4000, C=32, O=64, P=15, K=24),
        lambda N, C, O, P, K: [
            f32(N, C),
            f32(P, C, O, scale=0.05),
            uniform(0, 1, N, 3),
            0.5 * unit(f32(P, 3)),
            others(N, K),
        ],
    ),
    "bilateral": (
        dict(H=160, W=160),
        lambda H, W: [uniform(0, 1, 3, H, W), np.float32([1.5, 0.4]), uniform(0, 1, 3, H, W)],
    ),
    "skinning": (
        dict(B=16, J=24, V=6890),
        lambda B, J, V: [
            f32(B, J, 3, scale=0.3),
            f32(J, 3),
            rng.dirichlet(np.full(J, 0.5), V).astype("float32"),
            f32(V, 3),
            f32(B, V, 3),
        ],
    ),
    "tv_denoise": (dict(H=256, W=256), lambda H, W: [uniform(0, 1, H, W)]),
    "radon": (
        dict(N=128, A=60),
        lambda N, A: [
            uniform(0, 1, N, N),
            np.linspace(0, np.pi, A, endpoint=False, dtype="float32"),
            uniform(0, 0.5, A, N),
        ],
    ),
}
