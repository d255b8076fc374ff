"""The workloads as a JAX user writes them; each is run under jax.jit."""

# mypy: allow-untyped-decorators
import jax
import jax.numpy as jnp
from in_jax import Tree
from jax import Array, lax, nn


def sinkhorn(x: Array, y: Array) -> Tree:
    def transport(x: Array, y: Array) -> Array:
        cost, eps = ((x[:, None] - y) ** 2).sum(2), 0.5

        def step(state: Tree, _: None) -> Tree:
            f = -eps * (nn.logsumexp((state[1] - cost) / eps, 1) - jnp.log(len(y)))
            return (f, -eps * (nn.logsumexp((f[:, None] - cost) / eps, 0) - jnp.log(len(x)))), None

        f, g = lax.scan(step, (jnp.zeros(len(x)), jnp.zeros(len(y))), length=20)[0]
        return (jnp.exp((f[:, None] + g - cost) / eps) * cost).mean()

    return jax.value_and_grad(transport, (0, 1))(x, y)


def kan(x: Array, base: Array, spline: Array, t: Array) -> Tree:
    def loss(x: Array, base: Array, spline: Array) -> Array:
        z = x[..., None]
        b = ((z >= t[:-1]) & (z < t[1:])).astype(x.dtype)
        for k in (1, 2, 3):
            b = (z - t[: -k - 1]) / (t[k:-1] - t[: -k - 1]) * b[..., :-1] + (t[k + 1 :] - z) / (
                t[k + 1 :] - t[1:-k]
            ) * b[..., 1:]
        return ((nn.silu(x) @ base + jnp.tensordot(b, spline, 2)) ** 2).mean()

    return jax.value_and_grad(loss, range(3))(x, base, spline)


def capsules(u: Array, w: Array, label: Array) -> Tree:
    def loss(u: Array, w: Array) -> Array:
        votes = jnp.einsum("ijqp,bip->bijq", w, u)
        logits = jnp.zeros(votes.shape[:3])
        for _ in range(3):
            s = (nn.softmax(logits)[..., None] * votes).sum(1)
            n = (s * s).sum(2, keepdims=True)
            v = s * jnp.sqrt(n) / (1 + n)
            logits += (votes * v[:, None]).sum(3)
        length, present = jnp.linalg.norm(v, axis=2), nn.one_hot(label, w.shape[1])
        return (
            present * nn.relu(0.9 - length) ** 2 + 0.5 * (1 - present) * nn.relu(length - 0.1) ** 2
        ).sum() / len(u)

    return jax.value_and_grad(loss, (0, 1))(u, w)


def field_aware_fm(table: Array, linear: Array, ids: Array, clicked: Array) -> Tree:
    def loss(table: Array, linear: Array) -> Array:
        f, g = jnp.triu_indices(ids.shape[1], 1)
        logits = linear[ids].sum(1) + (table[ids[:, f], g] * table[ids[:, g], f]).sum((1, 2))
        return (nn.softplus(logits) - clicked * logits).mean()

    return jax.value_and_grad(loss, (0, 1))(table, linear)


def spline_flow(*args: Array) -> Tree:
    def loss(widths: Array, heights: Array, slopes: Array, x: Array) -> Array:
        w, h, x = nn.softmax(widths), nn.softmax(heights), x[..., None]
        right, top = w.cumsum(2), h.cumsum(2)
        k = jnp.minimum((right <= x).sum(2, keepdims=True), w.shape[2] - 1)
        w, h, right, top = (jnp.take_along_axis(v, k, 2) for v in (w, h, right, top))
        d0, d1 = (nn.softplus(jnp.take_along_axis(slopes, i, 2)) for i in (k, k + 1))
        s, t = h / w, (x - right) / w + 1
        below = s + (d0 + d1 - 2 * s) * t * (1 - t)
        y = top - h + h * (s * t * t + d0 * t * (1 - t)) / below
        log_det = jnp.log(s * s * (d1 * t * t + 2 * s * t * (1 - t) + d0 * (1 - t) ** 2)) - 2 * jnp.log(below)
        return (8 * (y - 0.5) ** 2 - log_det).mean()

    return jax.value_and_grad(loss, range(3))(*args)


@jax.value_and_grad
def lambdarank(score: Array, relevance: Array) -> Array:
    rank = (score[:, None] > score[..., None]).sum(2)
    discount, gain = 1 / jnp.log2(rank + 2), jnp.exp2(relevance) - 1
    w = nn.relu(gain[..., None] - gain[:, None]) * abs(discount[..., None] - discount[:, None])
    return ((w * nn.softplus(score[:, None] - score[..., None])).sum((1, 2)) / gain.sum(1)).mean()


@jax.value_and_grad
def appnp(h: Array, start: Array, column: Array, value: Array, label: Array) -> Array:
    row = jnp.repeat(jnp.arange(len(h)), jnp.diff(start), total_repeat_length=len(column))

    def step(z: Array, _: None) -> Tree:
        return 0.1 * h + 0.9 * jax.ops.segment_sum(
            value[:, None] * z[column], row, len(h), indices_are_sorted=True
        ), None

    return -nn.log_softmax(lax.scan(step, h, length=10)[0])[jnp.arange(len(h)), label].mean()


def rotate(entity: Array, phase: Array, head: Array, relation: Array, tails: Array) -> Tree:
    def loss(entity: Array, phase: Array) -> Array:
        (hr, hi), (tr, ti), angle = (
            jnp.split(entity[head], 2, 1),
            jnp.split(entity[tails], 2, 2),
            phase[relation],
        )
        re, im = hr * jnp.cos(angle) - hi * jnp.sin(angle), hr * jnp.sin(angle) + hi * jnp.cos(angle)
        score = 12 - jnp.sqrt((re[:, None] - tr) ** 2 + (im[:, None] - ti) ** 2 + 1e-9).sum(2)
        negative = score[:, 1:]
        return (
            nn.softplus(-score[:, 0])
            + (lax.stop_gradient(nn.softmax(negative)) * nn.softplus(negative)).sum(1)
        ).mean()

    return jax.value_and_grad(loss, (0, 1))(entity, phase)
