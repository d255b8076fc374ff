"""The workloads as a JAX user writes them; each is run under jax.jit."""

# mypy: allow-untyped-decorators
import jax
import jax.numpy as jnp
from in_jax import Tree
from jax import Array, lax, nn


@jax.value_and_grad
def heston(p: Array, z: Array) -> Array:
    (spot, v0, kappa, theta, xi, rho, rate), dt = p, 1 / z.shape[1]

    def step(state: Tree, w: Array) -> Tree:
        s, v, total = state
        positive = jnp.maximum(v, 1e-4)
        vol = jnp.sqrt(positive * dt)
        s = s * jnp.exp((rate - positive / 2) * dt + vol * w[0])
        return (
            s,
            v + kappa * (theta - positive) * dt + xi * vol * (rho * w[0] + jnp.sqrt(1 - rho * rho) * w[1]),
            total + s,
        ), None

    total = lax.scan(
        step, (jnp.full(len(z), spot), jnp.full(len(z), v0), jnp.zeros(len(z))), z.transpose(1, 2, 0)
    )[0][2]
    return jnp.exp(-rate) * nn.relu(total * dt - 100).mean()


def sph(x: Array, v: Array, near: Array) -> Tree:
    def energy(x: Array, v: Array) -> Array:
        d = x[:, None] - x[near]
        r = jnp.linalg.norm(d, axis=2)
        q = nn.relu(1 - r / 2)
        density = 0.42 * (1 + (q**4 * (2 * r + 1)).sum(1))
        pressure = 10 * (density**7 - 1) / density**2
        drag = 0.5 * (v[near] - v[:, None]) / density[near][..., None]
        a = ((2.1 * q**3)[..., None] * ((pressure[:, None] + pressure[near])[..., None] * d + drag)).sum(1)
        return ((v + 0.05 * a) ** 2).sum() / 2

    return jax.value_and_grad(energy, (0, 1))(x, v)


def lattice_boltzmann(start: Array, solid: Array) -> Array:
    moves = list(zip([0, 0, 1, 0, -1, 1, 1, -1, -1], [0, 1, 0, -1, 0, 1, -1, -1, 1]))
    c, w = jnp.array(moves, start.dtype), jnp.array([16, 4, 4, 4, 4, 1, 1, 1, 1])[:, None, None] / 36

    def step(_: Array, f: Array) -> Array:
        rho = f.sum(0)
        u = jnp.tensordot(c.T, f, 1) / rho
        cu = jnp.tensordot(3 * c, u, 1)
        equilibrium = w * rho * (1 + cu + cu * cu / 2 - 1.5 * (u * u).sum(0))
        after = jnp.where(solid, f[jnp.array([0, 3, 4, 1, 2, 7, 8, 5, 6])], f + 1.2 * (equilibrium - f))
        return jnp.stack([jnp.roll(a, move, (0, 1)) for a, move in zip(after, moves)])

    return lax.fori_loop(0, 20, step, start)


def neo_hookean(x: Array, corners: Array, inverse: Array, direction: Array) -> Tree:
    def energy(x: Array) -> Array:
        p = x[corners]
        f = (p[:, 1:] - p[:, :1]).mT @ inverse
        log_j = jnp.log(jnp.linalg.det(f))
        return (((f * f).sum((1, 2)) - 3) / 2 - log_j + 2 * log_j**2).sum()

    (value, slope), (_, product) = jax.jvp(jax.value_and_grad(energy), (x,), (direction,))
    return value, slope, product


def hmc(*args: Array) -> Tree:
    student, question, correct = args[6:]

    def potential(z: Tree) -> Array:
        ability, difficulty, log_slope = z
        logits = jnp.exp(log_slope)[question] * (ability[student] - difficulty[question])
        return (
            (ability**2).sum() / 2
            + (difficulty**2).sum() / 2
            + 2 * (log_slope**2).sum()
            + (nn.softplus(logits) - correct * logits).sum()
        )

    def move(x: Tree, rate: float, direction: Tree) -> Tree:
        return jax.tree.map(lambda a, b: a + rate * b, x, direction)

    def step(_: Array, state: Tree) -> Tree:
        z = move(state[0], 0.01, state[1])
        p = move(state[1], -0.02, jax.grad(potential)(z))
        return move(z, 0.01, p), p

    return jax.vmap(lambda z, p: lax.fori_loop(0, 10, step, (z, p))[0])(args[:3], args[3:6])


def angular_symmetry(x: Array, head: Array, near: Array, radii: Array, angles: Array) -> Tree:
    def energy(x: Array, head: Array) -> Array:
        j, k = jnp.tril_indices(near.shape[1], -1)
        d = x[near] - x[:, None]
        r = jnp.linalg.norm(d, axis=2)
        cutoff = jnp.where(r < 3.5, (jnp.cos(jnp.pi * r / 3.5) + 1) / 2, 0)
        theta = jnp.arccos(0.95 * (d[:, j] * d[:, k]).sum(2) / (r[:, j] * r[:, k]))
        radial = (2 * cutoff[:, j] * cutoff[:, k])[..., None] * jnp.exp(
            -4 * (((r[:, j] + r[:, k]) / 2)[..., None] - radii) ** 2
        )
        angular = ((1 + jnp.cos(theta[..., None] - angles)) / 2) ** 8
        return (jnp.tanh((radial.mT @ angular * head).sum((1, 2))) ** 2).sum()

    return jax.value_and_grad(energy, (0, 1))(x, head)


def kuramoto(coupling: Array, lag: Array, frequency: Array, start: Array, observed: Array) -> Tree:
    def loss(coupling: Array, lag: Array, frequency: Array) -> Array:
        def velocity(p: Array) -> Array:
            return frequency + (coupling * jnp.sin(p - p[:, None] - lag)).mean(1)

        def step(phase: Array, row: Array, dt: float = 0.1) -> Tree:
            k1 = velocity(phase)
            k2 = velocity(phase + dt / 2 * k1)
            k3 = velocity(phase + dt / 2 * k2)
            phase += dt / 6 * (k1 + 2 * k2 + 2 * k3 + velocity(phase + dt * k3))
            return phase, 1 - jnp.cos(phase - row)

        return lax.scan(step, start, observed)[1].mean()

    return jax.value_and_grad(loss, range(3))(coupling, lag, frequency)


def american_put(*args: Array) -> Tree:
    def price(spot: Array, vol: Array, strike: Array, expiry: Array, steps: int = 128) -> Array:
        up, growth = jnp.exp(vol * jnp.sqrt(expiry / steps)), jnp.exp(0.04 * expiry / steps)
        p = (growth - 1 / up) / (up - 1 / up)

        def step(state: Tree, _: None) -> Tree:
            s, value = state[0] * up, state[1]
            return (
                s,
                jnp.maximum(p / growth * jnp.roll(value, -1) + (1 - p) / growth * value, strike - s),
            ), None

        s = spot * up ** (2.0 * jnp.arange(steps + 1) - steps)
        return lax.scan(step, (s, nn.relu(strike - s)), length=steps)[0][1][0]

    return jax.vmap(jax.value_and_grad(price, (0, 1)))(*args)
