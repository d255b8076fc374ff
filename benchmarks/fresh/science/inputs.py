"""Each workload's sizes and arguments."""

import numpy as np
from inputs import Array, Arrays, Workloads, f32, f64, rng

from fresh.tensors import random_tree, uniform


def modes(count: int) -> Array:
    """The shortest integer vectors of a half space."""
    cube = np.indices((21,) * 3).reshape(3, -1).T - 10
    half = cube[len(cube) // 2 + 1 :]
    return half[(half**2).sum(1).argsort(kind="stable")[:count]].astype("float32")


def vortex(count: int) -> Arrays:
    """Positions, velocities and target positions, in cells."""
    x = uniform(12, 52, count, 2)
    return [x, np.sin(x[:, ::-1] / 6).copy() + f32(count, 2, scale=0.2), x + f32(count, 2)]


def swell(rows: int, columns: int) -> Array:
    """A smooth periodic field, within -1..1."""
    y, x = np.ogrid[:rows, :columns]
    waves = [
        np.sin(2 * np.pi * (i * y / rows + j * x / columns + rng.random()))
        for i, j in rng.integers(-6, 7, (4, 2))
    ]
    return np.array(np.mean(waves, 0), "float32")


def sheet(vertices: int, faces: int) -> Arrays:
    """A crumpled square mesh in front of the camera."""
    side = round(vertices**0.5)
    flat = np.indices((side, side)).reshape(2, -1).T / (side - 1) * 2 - 1
    points = np.c_[flat, np.full(vertices, 3)].astype("float32") + uniform(-0.05, 0.05, vertices, 3)
    corner = np.arange(vertices).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    return [points, (corner + [0, 1, side, 1, side + 1, side]).reshape(faces, 3)]


def line(low: float, high: float, count: int) -> Array:
    return np.linspace(low, high, count, dtype="float32")


def echoes(*shape: int) -> Array:
    """Noise without its highest frequencies."""
    noise = f32(*shape)
    return np.array(np.mean([np.roll(noise, k, -1) for k in range(4)], 0), "float32")


def rotations(count: int) -> Array:
    q = np.linalg.qr(f64(count, 3, 3))[0]
    return np.ascontiguousarray(q * np.linalg.det(q)[:, None, None], "float32")


def quadrature(count: int) -> Arrays:
    """Nodes and weights for a standard normal variable."""
    nodes = line(-4, 4, count)
    density = np.exp(-(nodes**2) / 2)
    return [nodes, density / density.sum()]


WORKLOADS: Workloads = {
    "ewald": (
        dict(N=1500, K=1000),
        lambda N, K: [uniform(0, 25, N, 3), f32(N, scale=0.5), np.full(3, 25, "float32"), modes(K)],
    ),
    "material_point": (dict(N=6400), lambda N: vortex(N)),
    "shallow_water": (
        dict(H=128, W=128),
        lambda H, W: [
            np.stack([1 + 0.2 * swell(H, W), 0.5 + 0.3 * swell(H, W), 0.3 * swell(H, W) - 0.5]),
            0.1 * swell(H, W),
            1 + 0.2 * swell(H, W),
        ],
    ),
    "phylogeny": (
        dict(L=64, R=4, S=1000),
        lambda L, R, S: [
            rng.uniform(0.02, 0.3, 2 * L - 2),
            np.array([0.3, 0.2, 0.2, 0.3]),
            np.geomspace(0.15, 2.5, R),
            np.where(rng.random((L, S)) < 0.2, rng.integers(0, 4, (L, S)), rng.integers(0, 4, S)),
            random_tree(L),
        ],
    ),
    "hodgkin_huxley": (
        dict(N=512, L=60),
        lambda N, L: [
            rng.uniform(0.8, 1.2, (N, 3)) * [120, 36, 0.3],
            rng.uniform(5, 20, (N, 1)) + f64(N, L),
            f64(N, L, scale=10) - 50,
        ],
    ),
    "soft_raster": (
        dict(V=81, F=128, H=48, W=48),
        lambda V, F, H, W: [
            *sheet(V, F),
            (np.hypot(line(-1, 1, H)[:, None], line(-1, 1, W)) < 0.7).astype("float32"),
        ],
    ),
    "beamforming": (
        dict(A=3, E=64, S=1024, X=64, Z=128),
        lambda A, E, S, X, Z: [
            echoes(A, E, S),
            line(-0.15, 0.15, A),
            line(-128, 128, E),
            line(-120, 120, X),
            line(60, 0.42 * S, Z),
        ],
    ),
    "inverse_dynamics": (
        dict(J=7, B=4096),
        lambda J, B: [
            uniform(1, 4, J),
            f32(J, 3, scale=0.1),
            uniform(0.02, 0.1, J, 3, 1) * np.eye(3, dtype="float32"),
            rotations(J),
            f32(J, 3, scale=0.2),
            uniform(-3, 3, B, J),
            f32(B, J),
            f32(B, J),
            f32(B, J, scale=10),
        ],
    ),
    "thin_film": (
        dict(L=40, W=300, A=16),
        lambda L, W, A: [
            rng.uniform(40, 120, (L,)),
            np.r_[1.52, np.resize([2.3, 1.46], L), 1],
            np.linspace(400, 800, W),
            np.linspace(0, 1, A),
            (np.arange(W) < W // 2).astype("float64"),
        ],
    ),
    "credit_tranche": (
        dict(M=20, N=125, K=48, Q=24),
        lambda M, N, K, Q: [
            line(-2.6, -1.5, M)[:, None] + f32(N, scale=0.2),
            uniform(0.3, 0.7, N),
            rng.integers(1, 4, (N,)),
            np.minimum(line(2, 0, K), 1),
            0.25 * np.exp(-0.03 * line(0.25, M / 4, M)),
            *quadrature(Q),
        ],
    ),
}
