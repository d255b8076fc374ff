"""The workloads as a JAX user writes them; each is run under jax.jit."""

# mypy: allow-untyped-decorators
import jax
import jax.numpy as jnp
from in_jax import Tree
from jax import Array, lax, nn


def chamfer(x: Array, y: Array) -> Tree:
    def loss(x: Array, y: Array) -> Array:
        d = sum((x[:, :, None, c] - y[:, None, :, c]) ** 2 for c in range(3))
        one_way = ((x - jnp.take_along_axis(y, d.argmin(2)[..., None], 1)) ** 2).sum(2).mean()
        return one_way + ((y - jnp.take_along_axis(x, d.argmin(1)[..., None], 1)) ** 2).sum(2).mean()

    return jax.value_and_grad(loss, (0, 1))(x, y)


def volume_render(density: Array, colour: Array, delta: Array, target: Array) -> Tree:
    def loss(density: Array, colour: Array) -> Array:
        depth = nn.softplus(density) * delta
        w = (1 - jnp.exp(-depth)) * jnp.exp(depth - depth.cumsum(1))
        rgb = (w[..., None] * nn.sigmoid(colour)).sum(1) + (1 - w.sum(1, keepdims=True))
        mid = delta.cumsum(1) - delta / 2
        distortion = 2 * w * (mid * w.cumsum(1) - (w * mid).cumsum(1)) + w * w * delta / 3
        return ((rgb - target) ** 2).mean() + 0.01 * distortion.sum() / len(w)

    return jax.value_and_grad(loss, (0, 1))(density, colour)


def hash_grid(tables: Array, head: Array, x: Array, resolution: Array, y: Array) -> Tree:
    def loss(tables: Array, head: Array) -> Array:
        p = x[:, None, None] * resolution[:, None, None]
        corner = (jnp.arange(8)[:, None] >> jnp.arange(3)) & 1
        cell, frac = (p.astype(jnp.int32) + corner).astype(jnp.uint32), p - jnp.floor(p)
        # 32 bits suffice, as the table's size is a power of two.
        slot = (
            cell[..., 0] ^ cell[..., 1] * jnp.uint32(2654435761) ^ cell[..., 2] * jnp.uint32(805459861)
        ) % tables.shape[1]
        share = jnp.where(corner, frac, 1 - frac).prod(3)
        features = (share[..., None] * tables[jnp.arange(len(tables))[:, None], slot]).sum(2)
        return (((features * head).sum((1, 2)) - y) ** 2).mean()

    return jax.value_and_grad(loss, (0, 1))(tables, head)


@jax.value_and_grad
def ssim(x: Array, y: Array) -> Array:
    g = nn.softmax(-((jnp.arange(11.0) - 5) ** 2) / 4.5)

    def blur(v: Array) -> Array:
        rows = sum(g[k] * v[..., k : k + v.shape[3] - 10] for k in range(11))
        return sum(g[k] * rows[:, :, k : k + v.shape[2] - 10] for k in range(11))

    mx, my = blur(x), blur(y)
    vx, vy, cov = blur(x * x) - mx * mx, blur(y * y) - my * my, blur(x * y) - mx * my
    similarity = (2 * mx * my + 1e-4) * (2 * cov + 9e-4) / ((mx * mx + my * my + 1e-4) * (vx + vy + 9e-4))
    return 0.8 * abs(x - y).mean() + 0.2 * (1 - similarity.mean())


def deformable_conv(*args: Array) -> Tree:
    def loss(x: Array, offset: Array, mask: Array, w: Array) -> Array:
        b, c, h, width = x.shape
        tap, pixels, sampled = jnp.arange(9)[:, None, None], x.transpose(0, 2, 3, 1), 0
        py = jnp.arange(h)[:, None] + tap // 3 - 1 + offset[:, ::2]
        px = jnp.arange(width) + tap % 3 - 1 + offset[:, 1::2]
        for i in (jnp.floor(py), jnp.floor(py) + 1):
            for j in (jnp.floor(px), jnp.floor(px) + 1):
                share = (
                    (1 - abs(py - i))
                    * (1 - abs(px - j))
                    * ((i >= 0) & (i < h) & (j >= 0) & (j < width))
                    * mask
                )
                sampled += share[..., None] * jax.vmap(lambda p, i, j: p[i, j])(
                    pixels, i.astype(int).clip(0, h - 1), j.astype(int).clip(0, width - 1)
                )
        return (jnp.einsum("bthwc,kct->bhwk", sampled, w.reshape(-1, c, 9)) ** 2).mean()

    return jax.value_and_grad(loss, range(4))(*args)


def cost_volume(a: Array, b: Array, truth: Array) -> Tree:
    def loss(a: Array, b: Array) -> Array:
        (_, c, h, w), padded, k = (
            a.shape,
            jnp.pad(b, ((0, 0), (0, 0), (3, 3), (3, 3))),
            jnp.arange(49)[:, None, None],
        )
        volume = jnp.stack(
            [(a * padded[:, :, i : i + h, j : j + w]).sum(1) for i in range(7) for j in range(7)], 1
        )
        p = nn.softmax(volume / c**0.5, 1)
        dy, dx = (p * (k // 7 - 3)).sum(1), (p * (k % 7 - 3)).sum(1)
        return jnp.sqrt((dy - truth[:, 0]) ** 2 + (dx - truth[:, 1]) ** 2 + 1e-3).mean()

    return jax.value_and_grad(loss, (0, 1))(a, b)


def splatting(*args: Array) -> Tree:
    def loss(
        centre: Array, log_scale: Array, angle: Array, opacity: Array, colour: Array, target: Array
    ) -> Array:
        (h, w, _), c, s, inverse = target.shape, jnp.cos(angle), jnp.sin(angle), jnp.exp(-log_scale)
        dx, dy = (
            (jnp.arange(w) / w)[:, None] - centre[:, 0],
            (jnp.arange(h) / h)[:, None, None] - centre[:, 1],
        )
        u, v = (c * dx + s * dy) * inverse[:, 0], (c * dy - s * dx) * inverse[:, 1]
        alpha = nn.sigmoid(opacity) * jnp.exp(-0.5 * jnp.minimum(u * u + v * v, 40))
        lost = jnp.log1p(-alpha)
        return (((jnp.exp(lost.cumsum(2) - lost) * alpha) @ colour - target) ** 2).mean()

    return jax.value_and_grad(loss, range(5))(*args)


def matching_cost(logits: Array, boxes: Array, labels: Array, targets: Array) -> Array:
    a, b = boxes.T[:, :, None], targets.T[:, None]
    low, high = jnp.minimum(a, b), jnp.maximum(a, b)
    overlap, hull = (
        nn.relu(low[2] - high[0]) * nn.relu(low[3] - high[1]),
        (high[2] - low[0]) * (high[3] - low[1]),
    )
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - overlap
    return (
        5 * abs(a - b).sum(0) - nn.softmax(logits)[:, labels] - 2 * (overlap / union - (hull - union) / hull)
    )


def neighbour_attention(*args: Array) -> Tree:
    def loss(q: Array, k: Array, v: Array, bias: Array) -> Array:
        _, h, w, d = q.shape
        i, j, tap = jnp.arange(h)[:, None, None], jnp.arange(w)[:, None], jnp.arange(25)
        rows, columns = (i - 2).clip(0, h - 5) + tap // 5, (j - 2).clip(0, w - 5) + tap % 5
        p = nn.softmax(
            jnp.einsum("ahwd,ahwtd->ahwt", q, k[:, rows, columns]) / d**0.5
            + bias[:, rows - i + 4, columns - j + 4]
        )
        return (jnp.einsum("ahwt,ahwtd->ahwd", p, v[:, rows, columns]) ** 2).mean()

    return jax.value_and_grad(loss, range(4))(*args)


def kpconv(features: Array, w: Array, x: Array, kernel: Array, near: Array) -> Tree:
    def loss(features: Array, w: Array) -> Array:
        offsets = x[near] - x[:, None]
        influence = nn.relu(
            1 - jnp.sqrt(sum((offsets[:, None, :, c] - kernel[:, None, c]) ** 2 for c in range(3))) / 0.8
        )
        return (nn.silu(jnp.tensordot(influence @ features[near], w, 2)) ** 2).mean()

    return jax.value_and_grad(loss, (0, 1))(features, w)


def bilateral(image: Array, sigma: Array, clean: Array) -> Tree:
    def loss(image: Array, sigma: Array) -> Array:
        (_, h, width), padded, tap = (
            image.shape,
            jnp.pad(image, ((0, 0), (2, 2), (2, 2)), "edge"),
            jnp.arange(25)[:, None, None, None],
        )
        other = jnp.stack([padded[:, r : r + h, s : s + width] for r in range(5) for s in range(5)])
        space, colour = -0.5 / sigma**2
        w = jnp.exp(
            ((tap // 5 - 2) ** 2 + (tap % 5 - 2) ** 2) * space
            + ((other - image) ** 2).sum(1, keepdims=True) * colour
        )
        return (((w * other).sum(0) / w.sum(0) - clean) ** 2).mean()

    return jax.value_and_grad(loss, (0, 1))(image, sigma)


def skinning(pose: Array, joints: Array, weights: Array, rest: Array, scan: Array) -> Tree:
    def posed(pose: Array, joints: Array) -> Array:
        angle = jnp.linalg.norm(pose, axis=1)[:, None, None]
        k = jnp.cross(jnp.eye(3), pose[:, None] / angle)
        rotation, position = (
            list(jnp.eye(3) + jnp.sin(angle) * k + (1 - jnp.cos(angle)) * (k @ k)),
            [joints[0]],
        )
        for j in range(1, len(joints)):
            parent = max(j - 3, 0)
            position.append(position[parent] + rotation[parent] @ (joints[j] - joints[parent]))
            rotation[j] = rotation[parent] @ rotation[j]
        rotation = jnp.stack(rotation)
        shift = jnp.stack(position) - (rotation * joints[:, None]).sum(2)
        return (jnp.tensordot(weights, rotation, 1) * rest[:, None]).sum(2) + weights @ shift

    return jax.value_and_grad(lambda p, q: ((jax.vmap(posed, (0, None))(p, q) - scan) ** 2).mean(), (0, 1))(
        pose, joints
    )


def tv_denoise(noisy: Array) -> Array:
    def step(_: Array, state: Tree) -> Tree:
        x, ahead, py, px = state
        py += 0.35 * jnp.pad(jnp.diff(ahead, axis=0), ((0, 1), (0, 0)))
        px += 0.35 * jnp.pad(jnp.diff(ahead, axis=1), ((0, 0), (0, 1)))
        excess = jnp.maximum(jnp.sqrt(px * px + py * py) / 0.2, 1)
        py, px = py / excess, px / excess
        after = (x + 0.35 * (py - jnp.roll(py, 1, 0) + px - jnp.roll(px, 1, 1) + noisy)) / 1.35
        return after, 2 * after - x, py, px

    return lax.fori_loop(0, 40, step, (noisy, noisy, jnp.zeros_like(noisy), jnp.zeros_like(noisy)))[0]


@jax.value_and_grad
def radon(image: Array, angle: Array, sinogram: Array) -> Array:
    middle, c, s = (len(image) - 1) / 2, jnp.cos(angle)[:, None, None], jnp.sin(angle)[:, None, None]
    u = jnp.arange(len(image)) - middle
    samples = jax.scipy.ndimage.map_coordinates(
        image, [s * u[:, None] + c * u + middle, c * u[:, None] - s * u + middle], 1
    )
    return ((samples.mean(2) - sinogram) ** 2).mean()
