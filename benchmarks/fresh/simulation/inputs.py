"""Each workload's sizes and arguments."""

import numpy as np
from inputs import Arrays, Workloads, cube_cells, f32, f64, rng

from fresh.tensors import others, uniform


def fluid(n: int, k: int) -> Arrays:
    """A jittered lattice of particles, and each one's k nearest others."""
    x = cube_cells(n).astype("float32", order="C") + f32(n, 3, scale=0.1)
    near = [np.argsort(((x - p) ** 2).sum(1))[1 : k + 1] for p in x]
    return [x, f32(n, 3, scale=0.3), np.array(near)]


def tetrahedra(vertices: int, count: int) -> Arrays:
    """A deformed cube, six tetrahedra to a cell: positions, corners, and inverse rest shapes."""
    side = round(vertices ** (1 / 3))
    rest = np.indices((side,) * 3).reshape(3, -1).T + f64(vertices, 3, scale=0.05)
    origins = np.arange(vertices).reshape((side,) * 3)[:-1, :-1, :-1].ravel()
    steps = np.array([1, side, side**2])[[[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]]]
    corners = (origins[:, None, None] + np.pad(steps.cumsum(1), ((0, 0), (1, 0)))).reshape(-1, 4)[:count]
    inverse = np.linalg.inv((rest[corners[:, 1:]] - rest[corners[:, :1]]).swapaxes(1, 2))
    return [
        (rest + f64(vertices, 3, scale=0.04)).astype("float32", order="C"),
        corners,
        inverse.astype("float32"),
    ]


WORKLOADS: Workloads = {
    "heston": (
        dict(N=8192, L=52),
        lambda N, L: [np.array([100, 0.04, 2.0, 0.05, 0.25, -0.6, 0.03]), f64(N, L, 2)],
    ),
    "sph": (dict(N=4096, K=32), lambda N, K: fluid(N, K)),
    "lattice_boltzmann": (
        dict(H=96, W=192),
        lambda H, W: [
            (np.float32([16, 4, 4, 4, 4, 1, 1, 1, 1]) / 36)[:, None, None] * uniform(0.8, 1.2, 9, H, W),
            uniform(0, 1, H, W) < 0.05,
        ],
    ),
    "neo_hookean": (dict(V=8000, E=41154), lambda V, E: [*tetrahedra(V, E), f32(V, 3)]),
    "hmc": (
        dict(C=4, S=1000, Q=100, N=30000),
        lambda C, S, Q, N: [
            f32(C, S),
            f32(C, Q),
            f32(C, Q, scale=0.2),
            f32(C, S),
            f32(C, Q),
            f32(C, Q),
            rng.integers(0, S, N),
            rng.integers(0, Q, N),
            np.round(uniform(0, 1, N)),
        ],
    ),
    "angular_symmetry": (
        dict(N=1000, K=16, R=4, Z=8),
        lambda N, K, R, Z: [
            uniform(0, 3, N, 3),
            f32(R, Z, scale=0.03),
            others(N, K),
            np.linspace(0.9, 2.85, R, dtype="float32"),
            np.linspace(0.2, 2.95, Z, dtype="float32"),
        ],
    ),
    "kuramoto": (
        dict(N=160, L=25),
        lambda N, L: [uniform(0, 3, N, N), f32(N, N, scale=0.3), f32(N), uniform(-3, 3, N), f32(L, N)],
    ),
    "american_put": (
        dict(N=96),
        lambda N: [
            rng.uniform(80, 120, N),
            rng.uniform(0.15, 0.5, N),
            rng.uniform(90, 110, N),
            rng.uniform(0.25, 2, N),
        ],
    ),
}
