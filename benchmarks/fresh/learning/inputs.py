"""Each workload's sizes and arguments."""

# ruff: noqa: E741
import numpy as np
from inputs import Array, Arrays, Workloads, f32, rng, weight

from fresh.tensors import uniform


def inside_bins(widths: Array, heights: Array, slopes: Array) -> Arrays:
    """Adds points that are clear of the spline's knots, where the gradient jumps."""
    w = np.exp(widths) / np.exp(widths).sum(2, keepdims=True)
    points = w.cumsum(2) - w * uniform(0.02, 0.98, *w.shape)
    return [
        widths,
        heights,
        slopes,
        np.take_along_axis(points, rng.integers(0, w.shape[2], (*w.shape[:2], 1)), 2)[..., 0].copy(),
    ]


def graph(nodes: int, edges: int) -> Arrays:
    """A symmetric graph with uneven degrees in CSR form, normalised by them."""
    a, b = (nodes * rng.random(edges // 2) ** 2).astype("int64"), rng.integers(0, nodes, edges // 2)
    row, column = np.r_[a, b], np.r_[b, a]
    order, degree = np.lexsort((column, row)), np.bincount(row, minlength=nodes)
    return [
        np.r_[0, degree.cumsum()],
        column[order],
        ((degree[row] * degree[column]) ** -0.5)[order].astype("float32"),
    ]


WORKLOADS: Workloads = {
    "sinkhorn": (dict(N=320, M=256, D=3), lambda N, M, D: [f32(N, D), f32(M, D) + 0.5]),
    "kan": (
        dict(B=1024, I=64, O=64),
        lambda B, I, O: [
            uniform(-1, 1, B, I),
            weight(I, O),
            f32(I, 8, O, scale=0.1),
            np.linspace(-2.2, 2.2, 12, dtype="float32"),
        ],
    ),
    "capsules": (
        dict(B=8, I=1152, P=8, J=10, Q=16),
        lambda B, I, P, J, Q: [f32(B, I, P, scale=0.3), f32(I, J, Q, P, scale=0.08), rng.integers(0, J, B)],
    ),
    "field_aware_fm": (
        dict(V=10000, F=20, D=8, B=1024),
        lambda V, F, D, B: [
            f32(V, F, D, scale=0.15),
            f32(V, scale=0.1),
            rng.integers(0, V // F, (B, F)) + V // F * np.arange(F),
            np.round(uniform(0, 1, B)),
        ],
    ),
    "spline_flow": (
        dict(B=2048, D=32, K=8),
        lambda B, D, K: inside_bins(
            f32(B, D, K, scale=0.5), f32(B, D, K, scale=0.5), f32(B, D, K + 1, scale=0.5)
        ),
    ),
    "lambdarank": (dict(B=64, N=160), lambda B, N: [f32(B, N), rng.integers(0, 5, (B, N)).astype("float32")]),
    "appnp": (
        dict(V=15000, Z=120000, C=16),
        lambda V, Z, C: [f32(V, C), *graph(V, Z), rng.integers(0, C, V)],
    ),
    "rotate": (
        dict(V=10000, R=200, D=64, B=256, K=65),
        lambda V, R, D, B, K: [
            f32(V, 2 * D, scale=0.1),
            uniform(-3, 3, R, D),
            rng.integers(0, V, B),
            rng.integers(0, R, B),
            rng.integers(0, V, (B, K)),
        ],
    ),
}
