"""Each core workload's sizes and arguments, in the order that its `run` takes them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays = list[Array]
Workloads = dict[str, tuple[dict[str, int], Callable[..., Arrays]]]

rng = np.random.default_rng(0)


def f32(*shape: int, scale: float = 1.0) -> Array:
    return (scale * rng.standard_normal(shape)).astype("float32")


def f64(*shape: int, scale: float = 1.0) -> Array:
    return scale * rng.standard_normal(shape)


def weight(rows: int, columns: int) -> Array:
    return f32(rows, columns, scale=rows**-0.5)


def cube_cells(count: int) -> Array:
    """The first cells of the least cube that has so many."""
    side = int(np.ceil(count ** (1 / 3)))
    return np.indices((side,) * 3).reshape(3, -1).T[:count]


def boxes(count: int, images: int, pixels: int) -> Array:
    corner = rng.uniform(0, 0.6 * pixels, (count, 2))
    extent = rng.uniform(0.05 * pixels, 0.4 * pixels, (count, 2))
    return np.column_stack((rng.integers(0, images, count), corner, corner + extent)).astype("float32")


WORKLOADS: Workloads = {
    "softmax": (dict(B=1, H=12, M=128, N=128), lambda B, H, M, N: [f32(B, H, M, N)]),
    "cross_entropy": (dict(B=128, C=32000), lambda B, C: [f32(B, C), np.abs(f32(B, C)) / C]),
    "layer_norm": (dict(N=2048, D=768), lambda N, D: [f32(N, D), f32(D), f32(D), f32(N, D)]),
    "matmul": (dict(M=1024, K=1024, N=1024), lambda M, K, N: [f32(M, K), f32(K, N)]),
    "conv2d": (
        dict(B=8, C=64, H=56, W=56, K=64),
        lambda B, C, H, W, K: [f32(B, C, H, W), f32(K, C, 3, 3), f32(B, K, H, W)],
    ),
    "roi_align": (
        dict(B=2, C=256, H=50, W=50, R=128),
        lambda B, C, H, W, R: [f32(B, C, H, W), boxes(R, B, 16 * H), f32(R, C, 7, 7)],
    ),
    "mlp_step": (
        dict(F=784, H=256, C=10, B=128),
        lambda F, H, C, B: [weight(F, H), f32(H), weight(H, C), f32(C), f32(B, F), rng.integers(0, C, B)],
    ),
    "attention": (dict(B=1, H=12, N=512, D=64), lambda B, H, N, D: [f32(B, H, N, D) for _ in range(4)]),
    "transformer": (
        dict(B=4, N=128, D=256),
        lambda B, N, D: [f32(B, N, D), weight(D, 3 * D), weight(D, D), weight(D, 4 * D), weight(4 * D, D)],
    ),
    "lstm": (
        dict(H=128, D=64, L=100, B=16),
        lambda H, D, L, B: [weight(4 * H, D), weight(4 * H, H), f32(4 * H), f32(L, B, D)],
    ),
    "gmm": (
        dict(K=25, D=20, N=10000),
        lambda K, D, N: [f64(K), f64(K, D), f64(K, D, scale=0.1), f64(K, D, D, scale=0.1), f64(N, D)],
    ),
    "bundle": (
        dict(C=50, P=8000, N=32000),
        lambda C, P, N: [
            f64(C, 11, scale=0.2),
            f64(P, 3) + [0, 0, 20],
            rng.integers(0, C, N),
            rng.integers(0, P, N),
        ],
    ),
    "control": (dict(L=2000), lambda L: [f64(L), f64(4, scale=0.1)]),
}
