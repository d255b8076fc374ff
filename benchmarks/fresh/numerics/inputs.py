"""Each workload's sizes and arguments."""

import numpy as np
from inputs import Array, Workloads, f32, f64


def cube(count: int) -> Array:
    """The first `count` points of a cubic lattice."""
    side = int(np.ceil(np.cbrt(count)))
    return np.indices((side, side, side), dtype=np.float64).reshape(3, -1).T[:count].copy()


def armijo_descent(B: int, N: int, M: int, D: int) -> list[Array]:
    x = f64(B, N + M, D)
    y = np.sign((x @ f64(B, D, 1, scale=0.5))[..., 0] + f64(B, N + M))
    return [f64(D, scale=0.5) - 2, x[:, :N].copy(), y[:, :N].copy(), x[:, N:].copy(), y[:, N:].copy()]


def sphere_tracing(K: int, R: int) -> list[Array]:
    a = f64(K, 3, scale=0.8) + [0, 0, 4]
    u, v = np.meshgrid(*[np.linspace(-0.4, 0.4, round(R**0.5))] * 2)
    rays = np.stack([u.ravel(), v.ravel(), np.ones(R)], axis=1)
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    return [a, a + f64(K, 3, scale=0.5), 0.25 * np.exp(f64(K, scale=0.2)), rays, 4 + f64(R, scale=0.3)]


def fput_chain(N: int) -> list[Array]:
    springs = [np.exp(f64(N, scale=0.1)), np.full(N, 0.25), np.full(N, 0.5)]
    return [*springs, f64(N, scale=0.1), f64(N, scale=0.1), f64(N, scale=0.1)]


def disease_stages(P: int, V: int, K: int, R: int) -> list[Array]:
    results = (abs(f64(P, V)) * R).astype(np.int64) % R
    results[f64(P, V) > 1] = -1
    results[np.arange(V) > V * (0.8 + f64(P, 1, scale=0.2))] = -2
    return [f64(K, K, scale=0.5) - 2, f64(K, R), np.exp(f64(P, V, scale=0.4)), results]


def kabsch(B: int, N: int) -> list[Array]:
    x = f64(B, N, 3)
    return [x, x @ np.linalg.qr(f64(B, 3, 3)).Q + f64(B, N, 3, scale=0.2)]


def variable_projection(N: int, K: int, S: int, P: int) -> list[Array]:
    t = np.linspace(-1, 1, N)
    noise = np.eye(N) + 0.5 * np.exp(-abs(t[:, None] - t) / 0.02)
    base = np.ascontiguousarray(np.polynomial.legendre.legvander(t, P - 1))
    return [np.linspace(-0.9, 0.9, K), 0.01 * np.exp(f64(K, scale=0.2)), t, f64(N, S), noise, base]


def tight_binding(N: int) -> list[Array]:
    return [f64(N, scale=0.5), f64(N, 3, scale=0.1) + 1.5 * cube(N), 1 + f64(N, scale=0.1)]


def optical_fibre(B: int, N: int) -> list[Array]:
    pulse = 1 / np.cosh(0.05 * (np.arange(N) - N / 2))
    return [pulse * (1.5 + f64(B, 1, scale=0.2)), f64(B, N, scale=0.1), np.tile(pulse**2, (B, 1))]


def flood_risk(S: int, D: int, Q: int) -> list[Array]:
    return [f64(S, D), 0.8 + 0.1 * np.tanh(f64(S)), np.exp(f64(S, Q))]


def drug_kinetics(P: int, M: int) -> list[Array]:
    times = 12 * np.linspace(0, 1, M, dtype=np.float32) ** 2
    log_k = np.log(np.array([1.2, 0.5, 0.3, 1.5, 2], np.float32)) + f32(P, 5, scale=0.3)
    return [log_k, 10 + f32(P), times, 2 + f32(P, M, scale=0.5)]


def power_flow(N: int) -> list[Array]:
    joined = np.triu(f64(N + 1, N + 1) > 2, 1) | np.eye(N + 1, k=1, dtype=bool)
    lines = joined * np.exp(f64(N + 1, N + 1, scale=0.3)) * (4 - 12j)
    y = np.diag((lines + lines.T).sum(axis=1)) - lines - lines.T
    return [0.02 + f64(2, N, scale=0.2), y.real.copy(), y.imag.copy()]


def brusselator(N: int) -> list[Array]:
    ids = np.arange(2 * N * N).reshape(2, N, N)
    neighbours = [np.roll(ids, shift, axis) for shift in (1, -1) for axis in (1, 2)]
    columns = np.sort(np.stack([ids, ids[::-1], *neighbours], axis=-1))
    return [np.exp(f64(2, N, N, scale=0.3)), np.repeat(ids.ravel(), 6), columns.ravel()]


WORKLOADS: Workloads = {
    "armijo_descent": (dict(B=64, N=128, M=64, D=16), armijo_descent),
    "sphere_tracing": (dict(K=12, R=48 * 48), sphere_tracing),
    "soil_columns": (
        dict(B=256, N=48, S=24),
        lambda B, N, S: [f64(B, N + 1, scale=0.5) + 1, 1 + f64(B, S), f64(B, N, scale=0.3)],
    ),
    "cluster_hessians": (dict(B=128, A=8), lambda B, A: [f64(B, A, 3, scale=0.05) + 1.12 * cube(A)]),
    "fput_chain": (dict(N=2048), fput_chain),
    "disease_stages": (dict(P=300, V=12, K=5, R=4), disease_stages),
    "kabsch": (dict(B=4000, N=16), kabsch),
    "variable_projection": (dict(N=800, K=60, S=32, P=6), variable_projection),
    "tight_binding": (dict(N=343), tight_binding),
    "optical_fibre": (dict(B=8, N=1500), optical_fibre),
    "flood_risk": (dict(S=64, D=3650, Q=500), flood_risk),
    "drug_kinetics": (dict(P=512, M=10), drug_kinetics),
    "power_flow": (dict(N=117), power_flow),
    "brusselator": (dict(N=200), brusselator),
}
