"""Each workload's sizes and arguments."""

import numpy as np
from inputs import Array, Arrays, Workloads, f32, f64, rng

from fresh.tensors import random_tree, uniform


def affinities(n: int) -> Array:
    """The symmetric neighbour probabilities of random points, which sum to 1."""
    x = f64(n, 5)
    p = np.exp(-((x[:, None] - x) ** 2).sum(2)) * (1 - np.eye(n))
    p /= p.sum(1, keepdims=True)
    return np.asarray((p + p.T) / (2 * n), "float32")


def seasonal(series: int, period: int, length: int) -> Array:
    t = np.arange(length)
    season = 1 + 0.3 * np.sin(2 * np.pi * t / period + uniform(0, 6, series, 1))
    level = 10 + uniform(0, 0.05, series, 1) * t
    return np.asarray(level * season * np.exp(f32(series, length, scale=0.05)), "float32")


def scans(height: int, width: int) -> Arrays:
    """Two smooth images of one scene, in different contrasts, with values in 0..1."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    scene = np.sum([np.sin(a * x + b * y + c) for a, b, c in f64(12, 3, scale=3)], axis=0)
    scene = (scene - scene.min()) / np.ptp(scene)
    return [scene.astype("float32"), (1 - scene**2).astype("float32")]


WORKLOADS: Workloads = {
    "tsne": (dict(N=1200, D=2), lambda N, D: [f32(N, D, scale=3), affinities(N)]),
    "topic_model": (
        dict(V=5000, K=50, B=128, N=96),
        lambda V, K, B, N: [
            np.exp(f32(V, K)) + 0.5,
            (V * rng.random((B, N)) ** 2).astype("int64"),
            rng.geometric(0.5, (B, N)).astype("float32"),
        ],
    ),
    "mixed_logit": (
        dict(D=6, P=400, T=10, J=4, R=125),
        lambda D, P, T, J, R: [
            f32(D, scale=0.5),
            np.tril(f32(D, D, scale=0.3)),
            f32(P, T, J, D),
            rng.integers(0, J, (P, T)),
            f32(P, R, D),
        ],
    ),
    "zinb_regression": (
        dict(P=10, G=1000, N=512),
        lambda P, G, N: [
            f32(P, G, scale=0.2),
            f32(P, G, scale=0.3),
            f32(G, scale=0.5),
            f32(N, P),
            f32(N, scale=0.3) + 1,
            (rng.negative_binomial(2, 0.3, (N, G)) * (rng.random((N, G)) < 0.5)).astype("float32"),
        ],
    ),
    "holt_winters": (
        dict(S=1024, M=12, N=144),
        lambda S, M, N: [
            f32(S, 4, scale=0.3) + np.array([-1, -2, -1.5, 2], "float32"),
            f32(S, M, scale=0.1),
            seasonal(S, M, N),
        ],
    ),
    "matrix_profile": (dict(N=2500), lambda N: [f32(N, scale=0.3).cumsum() + f32(N, scale=0.5)]),
    "mutual_information": (
        dict(H=192, W=192),
        lambda H, W: [np.array([[0.88, 0.05, 0.02], [-0.04, 0.9, -0.03]], "float32"), *scans(H, W)],
    ),
    "tree_likelihood": (
        dict(L=64, C=4, S=1000),
        lambda L, C, S: [
            rng.uniform(0.02, 0.3, 2 * L - 2),
            f64(4, scale=0.3),
            np.geomspace(0.15, 2.4, C),
            random_tree(L),
            np.where(rng.random((L, S)) < 0.2, rng.integers(0, 4, (L, S)), rng.integers(0, 4, S)),
        ],
    ),
    "boosted_trees": (
        dict(T=200, L=64, B=2048, F=50),
        lambda T, L, B, F: [
            rng.integers(0, F, (T, L - 1)),
            f32(T, L - 1, scale=0.7),
            f32(T, L, scale=0.1),
            f32(B, F),
        ],
    ),
    "multigrid": (dict(N=8), lambda N: [f64(32 * N, 32 * N)]),
}
