"""Each workload's sizes and arguments."""

# ruff: noqa: E741
import numpy as np
from inputs import Workloads, f32, f64, rng

from fresh.tensors import uniform, unit


WORKLOADS: Workloads = {
    "soft_dtw": (
        dict(B=32, N=64, M=56, D=8),
        lambda B, N, M, D: [f32(B, N, D, scale=0.3), f32(B, M, D, scale=0.3)],
    ),
    "crf": (
        dict(B=32, L=80, K=25),
        lambda B, L, K: [
            f32(B, L, K),
            f32(K, K, scale=0.5),
            rng.integers(0, K, (B, L)),
            rng.integers(L // 2, L + 1, B),
        ],
    ),
    "window_attention": (
        dict(H=4, N=2048, D=64),
        lambda H, N, D: [
            f32(H, N, D),
            f32(H, N, D),
            f32(H, N, D),
            (0.25 ** np.arange(1, H + 1)).astype("float32"),
        ],
    ),
    "garch": (
        dict(A=200, L=750),
        lambda A, L: [np.array([0.02, 0.08, 0.05, 0.08, 0.82, 7]) * (1 + f64(A, 6, scale=0.03)), f64(L, A)],
    ),
    "transducer": (
        dict(B=8, L=60, U=20, V=128),
        lambda B, L, U, V: [f32(B, L, U + 1, V), rng.integers(1, V, (B, U))],
    ),
    "rwkv": (dict(B=4, L=64, C=384), lambda B, L, C: [f32(C) - 2, f32(C), f32(B, L, C), f32(B, L, C)]),
    "delta_rule": (
        dict(H=4, L=64, D=64, E=64),
        lambda H, L, D, E: [
            f32(H, L, D),
            unit(f32(H, L, D)),
            f32(H, L, E),
            uniform(0.1, 0.9, H, L),
            uniform(0.9, 1, H, L),
        ],
    ),
    "spiking": (
        dict(L=60, B=32, I=100, H=128, C=10),
        lambda L, B, I, H, C: [
            f64(I, H, scale=0.06),
            f64(H, H, scale=0.02),
            f64(H, C, scale=0.3),
            1.0 * (rng.random((L, B, I)) < 0.1),
            rng.integers(0, C, B),
        ],
    ),
    "hawkes": (
        dict(N=800, K=10),
        lambda N, K: [
            rng.uniform(0.05, 0.2, K),
            rng.uniform(0, 0.1, (K, K)),
            np.array([0.7, 0.6]),
            rng.exponential(1, N).cumsum(),
            rng.integers(0, K, N),
        ],
    ),
    "all_pole": (dict(B=64, L=480, P=16), lambda B, L, P: [f32(B, L), f32(B, L, P, scale=0.1), f32(B, L)]),
}
