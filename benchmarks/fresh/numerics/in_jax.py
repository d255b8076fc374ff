"""The workloads as a JAX user writes them; each is run under jax.jit."""

# mypy: allow-untyped-decorators
from collections.abc import Callable
from functools import partial
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
from in_jax import Tree
from jax import Array, lax
from jax.experimental.ode import odeint
from jax.scipy.linalg import expm, solve_triangular
from jax.scipy.special import ndtr


@jax.value_and_grad
def armijo_descent(log_penalty: Array, x: Array, y: Array, x_held: Array, y_held: Array) -> Tree:
    def logistic(w: Array, x: Array, y: Array) -> Array:
        return jnp.logaddexp(0, -y * (x @ w)).mean()

    def fit(x: Array, y: Array) -> Array:
        def f(w: Array) -> Array:
            return logistic(w, x, y) + 0.5 * (jnp.exp(log_penalty) * w**2).sum()

        def descend(w: Array, _: None) -> tuple[Array, None]:
            value, g = jax.value_and_grad(f)(w)
            step = lax.while_loop(lambda s: f(w - s * g) > value - 0.3 * s * (g @ g), lambda s: s / 2, 8.0)
            return w - step * g, None

        return lax.scan(descend, jnp.zeros_like(log_penalty), length=10)[0]

    return jax.vmap(logistic)(jax.vmap(fit)(x, y), x_held, y_held).mean()


@partial(jax.value_and_grad, argnums=(0, 1, 2))
def sphere_tracing(a: Array, b: Array, radius: Array, rays: Array, target: Array) -> Tree:
    def march(t: Array, _: None) -> tuple[Array, None]:
        offset, axis = (t[:, None] * rays)[:, None] - a, b - a
        along = jnp.clip((offset * axis).sum(-1) / (axis**2).sum(-1), 0, 1)
        distance = (jnp.linalg.norm(offset - along[..., None] * axis, axis=-1) - radius).min(-1)
        return jnp.where((distance < 1e-3) | (t > 8), t, t + distance), None

    return ((jnp.minimum(lax.scan(march, jnp.zeros_like(target), length=32)[0], 8) - target) ** 2).mean()


@jax.value_and_grad
def soil_columns(log_k: Array, surface: Array, measured: Array) -> Tree:
    k = jnp.exp(log_k)
    lower, upper = -k[:, :-1].at[:, 0].set(0), -k[:, 1:].at[:, -1].set(0)
    middle = 1 + k[:, :-1] + k[:, 1:]

    def step(u: Array, heat: Array) -> tuple[Array, None]:
        right = u.at[:, 0].add(k[:, 0] * heat)
        return lax.linalg.tridiagonal_solve(lower, middle, upper, right[..., None])[..., 0], None

    return ((lax.scan(step, jnp.zeros_like(measured), surface.T)[0] - measured) ** 2).sum()


@jax.vmap
@jax.hessian
def cluster_hessians(x: Array) -> Tree:
    i, j, k = np.array(list(combinations(range(len(x)), 3))).T
    squared = ((x[:, None] - x) ** 2).sum(-1)
    s, a, b, c = squared[np.triu_indices(len(x), 1)], squared[i, j], squared[j, k], squared[i, k]
    product = a * b * c
    triples = 0.073 * (1 + 0.375 * (a + b - c) * (a + c - b) * (b + c - a) / product) / product**1.5
    return 4 * (s**-6 - s**-3).sum() + triples.sum()


@partial(jax.value_and_grad, argnums=(0, 1, 2))
def fput_chain(k: Array, alpha: Array, beta: Array, q: Array, p: Array, target: Array) -> Tree:
    def leapfrog(state: Tree, _: None) -> Tree:
        q, p = state
        stretch = jnp.roll(q, -1) - q
        tension = k * stretch + alpha * stretch**2 + beta * stretch**3
        p = p + 0.05 * (tension - jnp.roll(tension, 1))
        return (q + 0.05 * p, p), None

    stage = jax.checkpoint(lambda state, _: lax.scan(leapfrog, state, length=30))
    return ((lax.scan(stage, (q, p), length=30)[0][0] - target) ** 2).mean()


@partial(jax.value_and_grad, argnums=(0, 1))
def disease_stages(log_rates: Array, logits: Array, gaps: Array, results: Array) -> Tree:
    eye = jnp.eye(len(logits))
    rates = jnp.exp(log_rates) * (1 - eye)
    q, emission = rates - jnp.diag(rates.sum(1)), jax.nn.softmax(logits)

    def visit(belief: Array, seen: Tree) -> tuple[Array, Array]:
        gap, result = seen
        joint = belief @ expm(q * gap, max_squarings=4) * jnp.where(result >= 0, emission[:, result], 1)
        return joint / joint.sum(), jnp.log(joint.sum())

    return -jax.vmap(lambda *seen: lax.scan(visit, eye[0], seen)[1].sum())(gaps, results).mean()


@jax.value_and_grad
def kabsch(x: Array, y: Array) -> Tree:
    def rmsd(x: Array, y: Array) -> Array:
        p, q = x - x.mean(0), y - y.mean(0)
        u, _, vh = jnp.linalg.svd(p.T @ q, full_matrices=False)
        u = u.at[:, 2].multiply(jnp.sign(jnp.linalg.det(u @ vh)))
        return jnp.sqrt(((p @ (u @ vh) - q) ** 2).sum() / len(x))

    return jax.vmap(rmsd)(x, y).mean()


@partial(jax.value_and_grad, argnums=(0, 1))
def variable_projection(centre: Array, width: Array, t: Array, data: Array, cov: Array, base: Array) -> Tree:
    lower = jnp.linalg.cholesky(cov, symmetrize_input=False)
    q = jnp.linalg.qr(solve_triangular(lower, base, lower=True)).Q

    def cleaned(m: Array) -> Array:
        white = solve_triangular(lower, m, lower=True)
        return white - q @ (q.T @ white)

    a, y = cleaned(1 / (1 + ((t[:, None] - centre) / width) ** 2)), cleaned(data)
    return ((a @ jnp.linalg.lstsq(a, y)[0] - y) ** 2).mean()


@partial(jax.value_and_grad, argnums=(0, 1))
def tight_binding(onsite: Array, x: Array, target: Array) -> Tree:
    eye = jnp.eye(len(x), dtype=bool)
    distance = jnp.sqrt(((x[:, None] - x) ** 2).sum(-1) + eye)
    energy, orbitals = jnp.linalg.eigh(jnp.where(eye, onsite, -jnp.exp(1 - distance)))
    return ((2 * orbitals**2 @ jax.nn.sigmoid(-energy / 0.1) - target) ** 2).sum()


@partial(jax.value_and_grad, argnums=(0, 1))
def optical_fibre(amplitude: Array, phase: Array, target: Array) -> Tree:
    omega = 2 * jnp.pi * jnp.fft.fftfreq(phase.shape[1], 0.05)
    dispersion = jnp.exp(0.02j * (-0.5 * omega**2 + 0.01 * omega**3))

    def step(a: Array, _: None) -> tuple[Array, None]:
        a = jnp.fft.ifft(dispersion * jnp.fft.fft(a))
        return a * jnp.exp(0.02j * (a.real**2 + a.imag**2)), None

    return ((abs(lax.scan(step, amplitude * jnp.exp(1j * phase), length=25)[0]) ** 2 - target) ** 2).mean()


@partial(jax.value_and_grad, argnums=(0, 1, 2))
def flood_risk(latent: Array, recession: Array, record: Array) -> Tree:
    def worst_days(latent: Array, recession: Array, record: Array) -> Array:
        rain = jnp.interp(ndtr(latent), jnp.linspace(0, 1, len(record)), jnp.sort(record))
        _, flow = lax.scan(lambda flow, rain: (recession * flow + rain,) * 2, 0.0, rain)
        return lax.top_k(flow, 20)[0].mean()

    return jax.vmap(worst_days)(latent, recession, record).sum()


@jax.value_and_grad
def drug_kinetics(log_k: Array, dose: Array, times: Array, measured: Array) -> Tree:
    def rates(y: Array, t: Array, k: Array) -> Array:
        absorbed, exchanged = k[0] * y[0], k[1] * y[1] - k[2] * y[2]
        return jnp.stack([-absorbed, absorbed - exchanged - k[3] * y[1] / (k[4] + y[1]), exchanged])

    def misfit(k: Array, dose: Array, measured: Array) -> Tree:
        y = odeint(rates, jnp.pad(dose[None], (0, 2)), times, k, rtol=1e-5, atol=1e-6)
        return ((y[:, 1] - measured) ** 2).sum()

    return jax.vmap(misfit)(jnp.exp(log_k), dose, measured).mean()


def solve_linear(f: Callable[[Array], Array], x: Array, y: Array) -> Array:
    """Solves with the Jacobian of `f` at `x`."""
    return jnp.linalg.solve(jax.jacfwd(f)(x).reshape(x.size, -1), y.ravel()).reshape(x.shape)


def newton(f: Callable[[Array], Array], x: Array) -> Array:
    def improve(state: Tree) -> Tree:
        step = solve_linear(f, state[0], f(state[0]))
        return state[0] - step, abs(step).max()

    return lax.while_loop(lambda state: state[1] >= 1e-12, improve, (x, jnp.inf))[0]


@jax.value_and_grad
def power_flow(load: Array, g: Array, b: Array) -> Tree:
    def power(x: Array) -> Array:
        v = jnp.concatenate([jnp.ones(1), x[0] * jnp.exp(1j * x[1])])
        s = v * jnp.conj(lax.complex(g, b) @ v)
        return jnp.stack([s.real, s.imag])

    flat = jnp.zeros_like(load).at[0].set(1)
    x = lax.custom_root(lambda x: power(x)[:, 1:] + load, flat, newton, lambda f, y: solve_linear(f, flat, y))
    return power(x)[0].sum() + ((x[0] - 1) ** 2).sum()


def brusselator(state: Array, rows: Array, columns: Array) -> Tree:
    """JAX cannot colour a pattern, so this uses the stencil's known colours, for a side divisible by 5."""

    def laplacian(u: Array) -> Array:
        return jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1) - 4 * u

    def rates(y: Array) -> Array:
        u, v = y
        du = 1 + u**2 * v - 4.4 * u + 10 * laplacian(u)
        return jnp.stack([du, 3.4 * u - u**2 * v + 10 * laplacian(v)]).ravel()

    species, i, j = jnp.indices(state.shape)
    colours = (i + 2 * j) % 5 + 5 * species
    passes = jax.vmap(lambda seed: jax.jvp(rates, (state,), (seed,))[1])(jax.nn.one_hot(colours, 10, axis=0))
    return passes[colours.ravel()[columns], rows]
