"""The workloads as a JAX user writes them; each is run under jax.jit."""

# mypy: allow-untyped-decorators
import jax
import jax.numpy as jnp
from in_jax import Tree
from jax import Array
from jax.scipy.linalg import solve_triangular


def solve(a: Array, b: Array) -> Tree:
    return jnp.linalg.solve(a, b[..., None])[..., 0]


def cholesky(a: Array) -> Tree:
    return jnp.linalg.cholesky(a, symmetrize_input=False)


def triangular(a: Array, b: Array) -> Tree:
    return solve_triangular(a, b, lower=True)


def inverse(a: Array) -> Tree:
    return jnp.linalg.inv(a)


def solve_grad(a: Array, b: Array) -> Tree:
    return jax.value_and_grad(lambda a, b: (solve(a, b) ** 2).sum(), range(2))(a, b)


@jax.value_and_grad
def cholesky_grad(a: Array, w: Array) -> Tree:
    return (jnp.linalg.cholesky(a) * w).sum()


def triangular_grad(a: Array, b: Array) -> Tree:
    return jax.value_and_grad(lambda a, b: (triangular(a, b) ** 2).sum(), range(2))(a, b)


@jax.value_and_grad
def inverse_grad(a: Array, w: Array) -> Tree:
    return (jnp.linalg.inv(a) * w).sum()


def qr(a: Array) -> Tree:
    return jnp.linalg.qr(a)


def eigh(a: Array) -> Tree:
    w, v = jnp.linalg.eigh(a, symmetrize_input=False)
    return w, abs(v)


def svd(a: Array) -> Tree:
    u, s, vh = jnp.linalg.svd(a, full_matrices=False)
    return abs(u), s, abs(vh)


small_solves = solve_grad


@jax.value_and_grad
def small_eighs(a: Array, weight: Array) -> Tree:
    w, v = jnp.linalg.eigh(a)
    return (w**3).sum() + (v * v * weight).sum()


def fft2(re: Array, im: Array) -> Tree:
    z = jnp.fft.fft2(jax.lax.complex(re, im))
    return z.real, z.imag


@jax.value_and_grad
def spectral(start: Array, target: Array) -> Tree:
    n = len(start)
    kx, ky = 2 * jnp.pi * jnp.fft.fftfreq(n, 1 / n), 2 * jnp.pi * jnp.fft.rfftfreq(n, 1 / n)
    damping = (1 / (1 + 1e-5 * (kx[:, None] ** 2 + ky**2))).astype(start.dtype)

    def step(u: Array, _: None) -> tuple[Array, None]:
        return jnp.fft.irfft2(damping * jnp.fft.rfft2(u + 0.1 * (u - u**3)), (n, n)), None

    return ((jax.lax.scan(step, start, length=20)[0] - target) ** 2).mean()
