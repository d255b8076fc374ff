"""The workloads as a JAX user writes them; each is run under jax.jit."""

# mypy: allow-untyped-decorators
import jax
import jax.numpy as jnp
from in_jax import Tree
from jax import Array, lax, nn
from jax.scipy.special import ndtr


def ewald(r: Array, q: Array, box: Array, modes: Array) -> Tree:
    def energy(r: Array, q: Array) -> Array:
        k = 2 * jnp.pi * modes / box
        phase, k2 = k @ r.T, (k**2).sum(1)
        structure = (jnp.cos(phase) @ q) ** 2 + (jnp.sin(phase) @ q) ** 2
        return 4 * jnp.pi / box.prod() * (jnp.exp(-k2 / (4 * 0.3**2)) / k2 * structure).sum()

    return jax.value_and_grad(energy, (0, 1))(r, q)


def material_point(x: Array, v: Array, target: Array) -> Tree:
    cells, dt, stiffness, around = 64, 0.1, 2.0, jnp.indices((3, 3)).reshape(2, 9).T

    def step(state: Tree, _: None) -> Tree:
        x, v, affine, volume = state
        base = jnp.floor(x - 0.5)
        f, node = x - base, base.astype(int)[:, None] + around
        w = jnp.stack([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2], 1)
        weight, offset = (w[:, :, None, 0] * w[:, None, :, 1]).reshape(-1, 9, 1), around - f[:, None]
        ids = node[..., 0] * cells + node[..., 1]
        stressed = affine - 4 * dt * stiffness * (volume - 1)[:, None, None] * jnp.eye(2)
        sent = jnp.concatenate([weight * (v[:, None] + offset @ stressed.mT), weight], 2)
        grid = jnp.zeros((cells**2, 3)).at[ids].add(sent)
        part = weight * (grid[:, :2] / (grid[:, 2:] + 1e-3) + dt * jnp.array([0, -0.5]))[ids]
        v, affine = part.sum(1), 4 * part.mT @ offset
        return (x + dt * v, v, affine, volume * (1 + dt * (affine[:, 0, 0] + affine[:, 1, 1]))), None

    def loss(x: Array, v: Array) -> Array:
        end = lax.scan(step, (x, v, jnp.zeros((len(x), 2, 2)), jnp.ones(len(x))), length=4)[0]
        return ((end[0] - target) ** 2).mean()

    return jax.value_and_grad(loss, (0, 1))(x, v)


def shallow_water(start: Array, bed: Array, observed: Array) -> Tree:
    g, dt = 9.81, 0.04

    def outflow(h: Array, m: Array, n: Array, axis: int) -> Tree:
        u = m / h
        speed = abs(u) + jnp.sqrt(g * h)
        fastest = jnp.maximum(speed, jnp.roll(speed, -1, axis))

        def net(q: Array, flux: Array) -> Array:
            face = 0.5 * (flux + jnp.roll(flux, -1, axis) - fastest * (jnp.roll(q, -1, axis) - q))
            return face - jnp.roll(face, 1, axis)

        return net(h, m), net(m, m * u + 0.5 * g * h**2), net(n, n * u)

    def misfit(start: Array, bed: Array) -> Array:
        slope_x, slope_y = (0.5 * (jnp.roll(bed, -1, axis) - jnp.roll(bed, 1, axis)) for axis in (1, 0))

        def step(state: Tree, _: None) -> Tree:
            h, hu, hv = state
            (h_x, hu_x, hv_x), (h_y, hv_y, hu_y) = outflow(h, hu, hv, 1), outflow(h, hv, hu, 0)
            return (
                h - dt * (h_x + h_y),
                hu - dt * (hu_x + hu_y + g * h * slope_x),
                hv - dt * (hv_x + hv_y + g * h * slope_y),
            ), None

        return ((lax.scan(step, tuple(start), length=12)[0][0] + bed - observed) ** 2).mean()

    return jax.value_and_grad(misfit, (0, 1))(start, bed)


def phylogeny(branch: Array, frequency: Array, rate: Array, tips: Array, children: Array) -> Tree:
    leaves, sites = tips.shape

    def likelihood(branch: Array, frequency: Array, rate: Array) -> Array:
        kept = jnp.exp(-branch[:, None] * rate)[..., None, None]
        transition = kept * jnp.eye(4) + (1 - kept) * frequency

        def join(partial: Array, now: Tree) -> Tree:
            node, pair = now
            left, right = transition[pair] @ partial[pair]
            scale = lax.stop_gradient((left * right).max((0, 1)))
            return partial.at[node].set(left * right / scale), jnp.log(scale)

        partial = jnp.zeros((2 * leaves - 1, len(rate), 4, sites))
        partial = partial.at[:leaves].set(nn.one_hot(tips, 4, axis=1)[:, None])
        partial, log_scale = lax.scan(join, partial, (leaves + jnp.arange(leaves - 1), children))
        return jnp.log((frequency @ partial[-1]).mean(0)).sum() + log_scale.sum()

    return jax.value_and_grad(likelihood, range(3))(branch, frequency, rate)


@jax.value_and_grad
def hodgkin_huxley(conductances: Array, current: Array, recorded: Array) -> Array:
    dt, g = 0.1, conductances.T

    def relax(x: Array, alpha: Array, beta: Array) -> Array:
        steady = alpha / (alpha + beta)
        return steady + (x - steady) * jnp.exp(-dt * (alpha + beta))

    def ramp(x: Array) -> Array:
        return x / -jnp.expm1(-x)

    def step(state: Tree, now: Array) -> Tree:
        v, m, h, n = state
        m = relax(m, ramp((v + 40) / 10), 4 * jnp.exp(-(v + 65) / 18))
        h = relax(h, 0.07 * jnp.exp(-(v + 65) / 20), nn.sigmoid((v + 35) / 10))
        n = relax(n, 0.1 * ramp((v + 55) / 10), 0.125 * jnp.exp(-(v + 65) / 80))
        sodium, potassium = g[0] * m**3 * h, g[1] * n**4
        conductance = sodium + potassium + g[2]
        steady = (now + 50 * sodium - 77 * potassium - 54.4 * g[2]) / conductance
        v = steady + (v - steady) * jnp.exp(-dt * conductance)
        return (v, m, h, n), v

    rest = tuple(jnp.full(len(current), x, current.dtype) for x in (-65, 0.05, 0.6, 0.32))
    return ((lax.scan(step, rest, current.T)[1] - recorded.T) ** 2).mean()


@jax.value_and_grad
def soft_raster(vertices: Array, faces: Array, target: Array) -> Array:
    y, x = ((2 * jnp.arange(n) + 1) / n - 1 for n in target.shape)
    ax, ay = (2 * vertices[:, :2] / vertices[:, 2:]).T[:, faces.T, None, None]
    ex, ey, px, py = jnp.roll(ax, -1, 0) - ax, jnp.roll(ay, -1, 0) - ay, x - ax, y[:, None] - ay
    t = jnp.clip((px * ex + py * ey) / (ex**2 + ey**2), 0, 1)
    dx, dy, side = px - t * ex, py - t * ey, ex * py - ey * px
    d, inside = (dx**2 + dy**2).min(0), (side > 0).all(0) | (side < 0).all(0)
    image = 1 - (1 - nn.sigmoid(jnp.where(inside, d, -d) / 0.003)).prod(0)
    return 1 - (image * target).sum() / (image + target - image * target).sum()


def beamforming(echo: Array, angle: Array, element: Array, x: Array, zs: Array) -> Array:
    def channel(trace: Array, angle: Array, position: Array) -> Array:
        z, offset = zs[:, None], x - position
        delay = z * jnp.cos(angle) + x * jnp.sin(angle) + jnp.sqrt(z**2 + offset**2)
        s = jnp.floor(delay).astype(int)
        part, window = delay - s, 0.5 + 0.5 * jnp.cos(2 * jnp.pi * offset / z)
        heard = (abs(offset) < z / 2) & (s >= 0) & (s < len(trace) - 1)
        return jnp.where(heard, window * ((1 - part) * trace[s] + part * trace[s + 1]), 0)

    return jax.vmap(jax.vmap(channel, (0, None, 0)), (0, 0, None))(echo, angle, element).sum((0, 1))


def inverse_dynamics(*args: Array) -> Tree:
    frame, offset, q, speed, acceleration, measured = args[3:]
    z, cos, sin, cross = jnp.array([0.0, 0, 1]), jnp.cos(q.T), jnp.sin(q.T), jnp.cross

    def turned(v: Array, cos: Array, sin: Array) -> Array:
        return jnp.stack([cos * v[:, 0] - sin * v[:, 1], sin * v[:, 0] + cos * v[:, 1], v[:, 2]], 1)

    def loss(mass: Array, centre: Array, inertia: Array) -> Array:
        def outward(state: Tree, j: Array) -> Tree:
            (a, w, dw), p, c, spin = state, offset[j], centre[j], speed[:, j, None] * z
            a = a + cross(dw, p) + cross(w, cross(w, p))
            a, w, dw = (turned(v @ frame[j], cos[j], -sin[j]) for v in (a, w, dw))
            w, dw = w + spin, dw + cross(w, spin) + acceleration[:, j, None] * z
            force = mass[j] * (a + cross(dw, c) + cross(w, cross(w, c)))
            return (a, w, dw), (force, dw @ inertia[j].T + cross(w, w @ inertia[j].T) + cross(c, force))

        def inward(child: Tree, link: Tree) -> Tree:
            j, force, moment = link[0], link[1] + child[0], link[2] + child[1]
            f, n = (turned(v, cos[j], sin[j]) @ frame[j].T for v in (force, moment))
            return (f, n + cross(offset[j], f)), moment[:, 2]

        still, joints = jnp.zeros((len(q), 3)), jnp.arange(len(mass))
        loads = lax.scan(outward, (still + 9.81 * z, still, still), joints)[1]
        torque = lax.scan(inward, (still, still), (joints, *loads), reverse=True)[1]
        return ((torque.T - measured) ** 2).mean()

    return jax.value_and_grad(loss, range(3))(*args[:3])


def thin_film(thickness: Array, index: Array, wavelength: Array, angle: Array, wanted: Array) -> Tree:
    def film(r: Array, layer: Tree) -> Tree:
        fresnel, path = layer
        phase = 4 * jnp.pi * path / wavelength
        below = r * lax.complex(jnp.cos(phase), jnp.sin(phase))
        return (below + fresnel) / (fresnel * below + 1), None

    def loss(thickness: Array, index: Array) -> Array:
        normal = jnp.sqrt(index[:, None] ** 2 - jnp.sin(angle) ** 2)[..., None]
        fresnel = (normal[1:] - normal[:-1]) / (normal[1:] + normal[:-1])
        first = fresnel[0] + jnp.zeros(len(wavelength), complex)
        r = lax.scan(film, first, (fresnel[1:], normal[1:-1] * thickness[:, None, None]))[0]
        return ((r.real**2 + r.imag**2 - wanted) ** 2).mean()

    return jax.value_and_grad(loss, (0, 1))(thickness, index)


def credit_tranche(*args: Array) -> Tree:
    units, notional, discount, factor, weight = args[2:]
    losses = jnp.arange(len(notional))

    def add_name(density: Array, name: Tree) -> Tree:
        p, shift = name
        return (1 - p) * density + p * jnp.where(losses >= shift, jnp.roll(density, shift, 2), 0), None

    def premium(threshold: Array, loading: Array) -> Array:
        p = ndtr((threshold[:, None] - loading * factor[:, None]) / jnp.sqrt(1 - loading**2))
        first = jnp.zeros((*p.shape[:2], len(losses))).at[..., 0].set(1)
        density = lax.scan(add_name, first, (jnp.moveaxis(p, 2, 0)[..., None], units))[0]
        return discount @ (density @ notional) @ weight

    return jax.value_and_grad(premium, (0, 1))(*args[:2])
