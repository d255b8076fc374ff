"""Each workload's sizes and arguments."""

import numpy as np
from inputs import Array, Arrays, Workloads, cube_cells, f32, f64, rng, weight


def lattice(count: int) -> Array:
    return 1.1 * cube_cells(count).copy() + f64(count, 3, scale=0.03)


def banded(rows: int, entries: int) -> Arrays:
    """A periodic grid's Laplacian plus a diagonal, with five entries a row."""
    side = int(rows**0.5)
    columns = (np.arange(rows)[:, None] + [-side, -1, 0, 1, side]) % rows
    return [np.arange(0, entries + 1, 5), columns.ravel(), np.tile([-1, -1, 4.01, -1, -1], rows)]


WORKLOADS: Workloads = {
    "mobile_block": (
        dict(B=8, C=24, K=144, H=56, W=56),
        lambda B, C, K, H, W: [f32(K, C, 1, 1), f32(K, 1, 3, 3), f32(C, K, 1, 1), f32(B, C, H, W)],
    ),
    "selective_scan": (
        dict(B=4, L=256, D=256, N=16),
        lambda B, L, D, N: [
            f32(B, L, D),
            abs(f32(B, L, D, scale=0.1)),
            -abs(f32(D, N)),
            f32(B, L, N),
            f32(B, L, N),
        ],
    ),
    "message_passing": (
        dict(V=20000, E=200000, D=64),
        lambda V, E, D: [f32(V, D), weight(D, D), rng.integers(0, V, E), rng.integers(0, V, E)],
    ),
    "ctc": (dict(B=16, L=200, C=50, S=40), lambda B, L, C, S: [f64(B, L, C), rng.integers(1, C, (B, S))]),
    "experts": (
        dict(N=1024, D=256, E=8, H=512),
        lambda N, D, E, H: [
            f32(N, D),
            weight(D, E),
            f32(E, D, H, scale=D**-0.5),
            f32(E, H, D, scale=H**-0.5),
        ],
    ),
    "gaussian_process": (dict(N=1000, D=5), lambda N, D: [f64(D, scale=0.1), f64(N, D), f64(N)]),
    "wave": (dict(H=256, W=256, L=300), lambda H, W, L: [0.5 + f32(H, W, scale=0.02), f32(H, W), f32(L, W)]),
    "forces": (dict(N=2000), lambda N: [lattice(N)]),
    "kalman": (dict(N=8, M=4, L=500), lambda N, M, L: [f64(N, N, scale=0.25), f64(M, N), f64(L, M)]),
    "sliced": (dict(N=10000, D=3, P=32), lambda N, D, P: [f64(N, D), f64(N, D) + 1, f64(P, D)]),
    "poisson_net": (
        dict(H=64, N=2048),
        lambda H, N: [weight(2, H), weight(H, H), weight(H, H), f32(H, scale=H**-0.5), f32(N, 2)],
    ),
    "long_context": (
        dict(N=2048, H=4),
        lambda N, H: [f32(N, 64 * H), weight(64 * H, 192 * H), weight(64 * H, 64 * H)],
    ),
    "edge_network": (
        dict(V=10000, E=50000, D=64),
        lambda V, E, D: [
            f32(V, D),
            weight(2 * D, D),
            weight(D, D),
            rng.integers(0, V, E),
            rng.integers(0, V, E),
        ],
    ),
    "conjugate_gradients": (dict(N=90000, Z=450000), lambda N, Z: [*banded(N, Z), f64(N)]),
}
