"""The workloads as a JAX user writes them; each is run under jax.jit."""

# mypy: allow-untyped-decorators
# ruff: noqa: E741
import jax
import jax.numpy as jnp
from in_jax import Tree
from jax import Array, lax, nn


def mobile_block(expand: Array, depthwise: Array, project: Array, x: Array) -> Tree:
    def normed(x: Array) -> Array:
        return (x - x.mean((0, 2, 3), keepdims=True)) * lax.rsqrt(x.var((0, 2, 3), keepdims=True) + 1e-5)

    def loss(expand: Array, depthwise: Array, project: Array) -> Array:
        wide = nn.silu(normed(lax.conv(x, expand, (1, 1), "SAME")))
        mixed = lax.conv_general_dilated(wide, depthwise, (1, 1), "SAME", feature_group_count=len(expand))
        return (jnp.tanh(x + normed(lax.conv(nn.silu(normed(mixed)), project, (1, 1), "SAME"))) ** 2).mean()

    return jax.value_and_grad(loss, range(3))(expand, depthwise, project)


def selective_scan(*args: Array) -> Tree:
    def loss(u: Array, delta: Array, a: Array, b: Array, c: Array) -> Array:
        def step(h: Array, row: Tree) -> Tree:
            ut, dt, bt, ct = row
            h = jnp.exp(dt[..., None] * a) * h + (dt * ut)[..., None] * bt[:, None]
            return h, (h * ct[:, None]).sum(2)

        rows = [v.swapaxes(0, 1) for v in (u, delta, b, c)]
        return (lax.scan(step, jnp.zeros((len(u), *a.shape), u.dtype), rows)[1] ** 2).mean()

    return jax.value_and_grad(loss, range(5))(*args)


def message_passing(x: Array, w: Array, source: Array, target: Array) -> Tree:
    def loss(x: Array, w: Array) -> Array:
        h = x @ w
        weight = jnp.exp(jnp.tanh((h[source] * h[target]).sum(1) / 8))
        total = jnp.ones(len(x), x.dtype).at[target].add(weight)
        return ((jnp.zeros_like(x).at[target].add(weight[:, None] * h[source]) / total[:, None]) ** 2).mean()

    return jax.value_and_grad(loss, range(2))(x, w)


@jax.value_and_grad
def gaussian_process(log_scale: Array, x: Array, y: Array) -> Array:
    z = x / jnp.exp(log_scale)
    squares = (z**2).sum(1)
    l = jnp.linalg.cholesky(jnp.exp(z @ z.T - (squares[:, None] + squares) / 2) + 0.1 * jnp.eye(len(x)))
    return (jax.scipy.linalg.solve_triangular(l, y, lower=True) ** 2).sum() / 2 + jnp.log(jnp.diag(l)).sum()


@jax.value_and_grad
def wave(speed: Array, start: Array, observed: Array) -> Array:
    def step(state: Tree, row: Array) -> Tree:
        before, now = state
        p = jnp.pad(now, 1)
        curvature = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * now
        after = 2 * now - before + speed**2 * curvature
        return (now, after), ((after[1] - row) ** 2).sum()

    return lax.scan(step, (start, start), observed)[1].sum()


@jax.value_and_grad
def forces(x: Array) -> Array:
    eye = jnp.eye(len(x))
    s = (1 - eye) / (sum((c[:, None] - c) ** 2 for c in x.T) + eye) ** 3
    return 2 * (s * s - s).sum()


def kalman(a: Array, c: Array, y: Array) -> Tree:
    def cost(a: Array, c: Array) -> Array:
        def step(state: Tree, row: Array) -> Tree:
            m, p = a @ state[0], a @ state[1] @ a.T + 0.1 * jnp.eye(len(a))
            s = c @ p @ c.T + jnp.eye(len(c))
            gain, r = jnp.linalg.solve(s, c @ p).T, row - c @ m
            return (m + gain @ r, p - gain @ s @ gain.T), r @ jnp.linalg.solve(s, r) + jnp.linalg.slogdet(s)[
                1
            ]

        return lax.scan(step, (jnp.zeros(len(a)), jnp.eye(len(a))), y)[1].sum() / 2

    return jax.value_and_grad(cost, range(2))(a, c)


@jax.value_and_grad
def sliced(x: Array, y: Array, directions: Array) -> Array:
    return ((jnp.sort(directions @ x.T) - jnp.sort(directions @ y.T)) ** 2).mean()


def poisson_net(w1: Array, w2: Array, w3: Array, w4: Array, x: Array) -> Tree:
    def loss(w1: Array, w2: Array, w3: Array, w4: Array) -> Array:
        second = jax.vmap(jax.hessian(lambda p: jnp.tanh(jnp.tanh(jnp.tanh(p @ w1) @ w2) @ w3) @ w4))(x)
        return ((second[:, 0, 0] + second[:, 1, 1] - jnp.sin(x[:, 0])) ** 2).mean()

    return jax.value_and_grad(loss, range(4))(w1, w2, w3, w4)


def edge_network(x: Array, w1: Array, w2: Array, source: Array, target: Array) -> Tree:
    def loss(x: Array, w1: Array, w2: Array) -> Array:
        messages = nn.silu(jnp.concatenate((x[source], x[target]), 1) @ w1) @ w2
        return (jnp.zeros_like(x).at[target].add(messages) ** 2).mean()

    return jax.value_and_grad(loss, range(3))(x, w1, w2)
