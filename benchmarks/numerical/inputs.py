"""Each workload's sizes and arguments."""

import numpy as np
from inputs import Array, Workloads, f32, f64


def positive_definite(size: int) -> Array:
    x = f64(size, size, scale=size**-0.5)
    return x @ x.T + np.eye(size)


def lower_triangular(size: int) -> Array:
    return np.linalg.cholesky(positive_definite(size))


def symmetric(size: int) -> Array:
    x = f64(size, size)
    return x + x.T


def well_conditioned(*shape: int) -> Array:
    """Matrices that need pivoting, with singular values from 1 to 3."""
    q: Array = np.linalg.qr(f64(*shape)).Q
    return q * np.linspace(1, 3, shape[-1])


WORKLOADS: Workloads = {
    "solve": (dict(N=1000), lambda N: [well_conditioned(N, N), f64(N)]),
    "cholesky": (dict(N=1000), lambda N: [positive_definite(N)]),
    "triangular": (dict(N=1000, K=1000), lambda N, K: [lower_triangular(N), f64(N, K)]),
    "inverse": (dict(N=1000), lambda N: [well_conditioned(N, N)]),
    "solve_grad": (dict(N=1000), lambda N: [well_conditioned(N, N), f64(N)]),
    "cholesky_grad": (dict(N=1000), lambda N: [positive_definite(N), f64(N, N)]),
    "triangular_grad": (dict(N=1000, K=1000), lambda N, K: [lower_triangular(N), f64(N, K)]),
    "inverse_grad": (dict(N=1000), lambda N: [well_conditioned(N, N), f64(N, N)]),
    "qr": (dict(N=500), lambda N: [f64(N, N)]),
    "eigh": (dict(N=500), lambda N: [symmetric(N)]),
    "svd": (dict(N=500), lambda N: [f64(N, N)]),
    "small_solves": (dict(B=10000, N=6), lambda B, N: [well_conditioned(B, N, N), f64(B, N)]),
    "small_eighs": (dict(B=10000, N=6), lambda B, N: [f64(B, N, N), f64(B, N, N)]),
    "fft2": (dict(N=256), lambda N: [f64(N, N), f64(N, N)]),
    "spectral": (dict(N=256), lambda N: [f32(N, N, scale=0.3), f32(N, N)]),
}
