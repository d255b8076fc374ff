"""The workloads as a JAX user writes them; each is run under jax.jit."""

import jax
import jax.numpy as jnp
from in_jax import Tree, normed
from jax import Array, lax, nn


def conv(x: Array, w: Array, stride: int = 1, padding: int = 1) -> Array:
    return lax.conv_general_dilated(x, w, (stride, stride), [(padding, padding)] * 2)


def wavenet(*args: Array) -> Tree:
    def loss(embed: Array, dilated: Array, residual: Array, skip: Array, head: Array, audio: Array) -> Array:
        h, skips = embed[audio[:, :-1]], jnp.zeros(())
        for layer, (w, r, s) in enumerate(zip(dilated, residual, skip, strict=True)):
            d = 2**layer
            y = lax.conv_general_dilated(h, w, (1,), [(d, 0)], None, (d,), ("NWC", "OIW", "NWC"))
            a, b = jnp.split(y, 2, 2)
            z = jnp.tanh(a) * nn.sigmoid(b)
            h, skips = h + z @ r.T, skips + z @ s.T
        return -jnp.take_along_axis(nn.log_softmax(nn.elu(skips) @ head.T), audio[:, 1:, None], 2).mean()

    return jax.value_and_grad(loss, range(5))(*args)


def diffusion_unet(*args: Array) -> Tree:
    def block(x: Array, w: Array) -> Array:
        return conv(nn.silu(normed(x.reshape(len(x), 8, -1)).reshape(x.shape)), w)

    def loss(p: Tree, image: Array, noise: Array, t: Array) -> Array:
        stem, encode, down, middle, up, decode, head, time = p
        angle, phase = t.reshape(-1, 1, 1, 1) * jnp.pi / 2, jnp.outer(t, jnp.linspace(1, 30, len(time) // 2))
        embedding = jnp.concatenate((jnp.sin(phase), jnp.cos(phase)), 1)
        first = conv(jnp.cos(angle) * image + jnp.sin(angle) * noise, stem)
        fine = first + block(first, encode)
        coarse = conv(fine, down, 2) + (embedding @ time)[..., None, None]
        larger = jnp.einsum("bchw,ckrs->bkhrws", coarse + block(coarse, middle), up).reshape(fine.shape)
        return ((block(block(jnp.concatenate((fine, larger), 1), decode), head) - noise) ** 2).mean()

    return jax.value_and_grad(loss)(args[:8], *args[8:])


def iwae_training(*args: Array) -> Tree:
    def loss(p: Tree, x: Array, noise: Array) -> Array:
        encode, latent, decode, pixels, bias = p
        mu, log_sigma = jnp.split(jnp.tanh(x @ encode) @ latent, 2, 1)
        z = mu + jnp.exp(log_sigma) * noise
        logits = jnp.tanh(z @ decode) @ pixels + bias
        log_weight = (x * logits - nn.softplus(logits)).sum(2) + (0.5 * (noise**2 - z**2) + log_sigma).sum(2)
        return jnp.log(len(noise)) - nn.logsumexp(log_weight, 0).mean()

    def step(state: Tree, batch: Tree) -> Tree:
        (p, m, v), (t, x, noise) = state, batch
        value, g = jax.value_and_grad(loss)(p, x, noise)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        p = jax.tree.map(
            lambda p, m, v: p - 1e-3 * m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-4), p, m, v
        )
        return (p, m, v), value

    zeros = jax.tree.map(jnp.zeros_like, args[:5])
    state, losses = lax.scan(step, (args[:5], zeros, zeros), (jnp.arange(len(args[5])) + 1.0, *args[5:]))
    return losses, state[0]


def wgan_gp(*args: Array) -> Tree:
    def loss(w1: Array, w2: Array, w3: Array, head: Array, real: Array, fake: Array, mix: Array) -> Array:
        def critic(x: Array) -> Array:
            for w in (w1, w2, w3):
                x = nn.silu(conv(x, w, 2))
            return x.reshape(len(x), -1) @ head

        slope = jax.grad(lambda x: critic(x).sum())(fake + mix.reshape(-1, 1, 1, 1) * (real - fake))
        penalty = ((jnp.sqrt((slope**2).sum((1, 2, 3))) - 1) ** 2).mean()
        return critic(fake).mean() - critic(real).mean() + 10 * penalty

    return jax.value_and_grad(loss, range(4))(*args)


def maml(*args: Array) -> Tree:
    def error(p: Tree, x: Array, y: Array) -> Array:
        w1, b1, w2, b2, w3 = p
        return ((jnp.tanh(jnp.tanh(jnp.outer(x, w1) + b1) @ w2 + b2) @ w3 - y) ** 2).mean()

    def task(p: Tree, x: Array, y: Array) -> Array:
        for _ in range(5):
            p = jax.tree.map(lambda a, g: a - 0.01 * g, p, jax.grad(error)(p, x[0], y[0]))
        return error(p, x[1], y[1])

    return jax.value_and_grad(lambda p: jax.vmap(task, (None, 0, 0))(p, *args[5:]).mean())(args[:5])


def ffjord(*args: Array) -> Tree:
    def loss(w1: Array, time: Array, w2: Array, w3: Array, x: Array, probe: Array) -> Array:
        dt = 1 / 8

        def dynamics(t: Array, z: Array) -> Tree:
            velocity, pull = jax.vjp(lambda z: jnp.tanh(nn.softplus(z @ w1 + t * time) @ w2) @ w3, z)
            return velocity, (pull(probe)[0] * probe).sum(1)

        def step(z: Array, t: Array) -> Tree:
            k1, d1 = dynamics(t, z)
            k2, d2 = dynamics(t + dt / 2, z + dt / 2 * k1)
            k3, d3 = dynamics(t + dt / 2, z + dt / 2 * k2)
            k4, d4 = dynamics(t + dt, z + dt * k3)
            return z + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4), dt / 6 * (d1 + 2 * d2 + 2 * d3 + d4)

        z, changes = lax.scan(step, x, jnp.arange(8) * dt)
        return (0.5 * (z**2).sum(1) - changes.sum(0)).mean()

    return jax.value_and_grad(loss, range(4))(*args)


def neural_turing(*args: Array) -> Tree:
    def address(memory: Array, last: Array, head: Array) -> Array:
        key, (strength, gate, sharpness), s = jnp.tanh(head[:-6]), head[-6:-3], nn.softmax(head[-3:])
        lengths = jnp.linalg.norm(memory, axis=1) * jnp.linalg.norm(key) + 1e-6
        w = last + nn.sigmoid(gate) * (nn.softmax(nn.softplus(strength) * (memory @ key) / lengths) - last)
        sharp = (s[0] * jnp.roll(w, -1) + s[1] * w + s[2] * jnp.roll(w, 1)) ** (1 + nn.softplus(sharpness))
        return sharp / sharp.sum()

    def loss(control: Array, heads: Array, out: Array, start: Array, x: Array, target: Array) -> Array:
        n, m = start.shape

        def step(state: Tree, row: Array) -> Tree:
            memory, writing, reading, read = state
            h = jnp.tanh(jnp.concatenate((row, read)) @ control)
            write_head, read_head, erase, add = jnp.split(h @ heads, (m + 6, 2 * m + 12, 3 * m + 12))
            writing = address(memory, writing, write_head)
            memory += writing[:, None] * (jnp.tanh(add) - memory * nn.sigmoid(erase))
            reading = address(memory, reading, read_head)
            read = reading @ memory
            return (memory, writing, reading, read), jnp.concatenate((h, read)) @ out

        w = nn.softmax(-0.1 * jnp.arange(n, dtype=x.dtype))
        logits = jax.vmap(lambda rows: lax.scan(step, (start, w, w, jnp.zeros(m)), rows)[1], 1, 1)(x)
        return (nn.softplus(logits) - target * logits).mean()

    return jax.value_and_grad(loss, range(4))(*args)


def slot_attention(*args: Array) -> Tree:
    def gru(x: Array, h: Array, w: Array) -> Array:
        (xr, xz, xn), (hr, hz, hn) = jnp.split(x @ w[0].T, 3, 2), jnp.split(h @ w[1].T, 3, 2)
        z = nn.sigmoid(xz + hz)
        return (1 - z) * jnp.tanh(xn + nn.sigmoid(xr + hr) * hn) + z * h

    def loss(x: Array, qkv: Array, cell: Array, w1: Array, w2: Array, slots: Array, target: Array) -> Array:
        inputs = normed(x)
        k, v = inputs @ qkv[1], inputs @ qkv[2]
        for _ in range(3):
            share = nn.softmax(normed(slots) @ qkv[0] * x.shape[2] ** -0.5 @ k.mT, 1) + 1e-8
            slots = gru(share / share.sum(2, keepdims=True) @ v, slots, cell)
            slots += nn.gelu(normed(slots) @ w1, approximate=False) @ w2
        return ((slots - target) ** 2).mean()

    return jax.value_and_grad(loss, range(5))(*args)


def llama_decode(*args: Array) -> Tree:
    embed, gains, wq, wkv, wo, gate_up, down, last_gain, keys, values, token = args
    n, e = keys.shape[3:]
    angle = n * 10000 ** (-jnp.arange(0, e, 2) / e)
    cos, sin = jnp.cos(angle), jnp.sin(angle)

    def rms_norm(x: Array, gain: Array) -> Array:
        return x * lax.rsqrt((x * x).mean(1, keepdims=True) + 1e-6) * gain

    def rotary(x: Array) -> Array:
        a, b = jnp.split(x, 2, -1)
        return jnp.concatenate((a * cos - b * sin, a * sin + b * cos), -1)

    x, new_keys, new_values = embed[token], [], []
    for i in range(len(keys)):
        h = rms_norm(x, gains[i, 0])
        q = rotary(jnp.einsum("bd,gred->bgre", h, wq[i])) * e**-0.5
        k, v = jnp.einsum("bd,sged->sbge", h, wkv[i])
        k = rotary(k)
        p = nn.softmax(jnp.concatenate((q @ keys[i].mT, q @ k[..., None]), 3))
        x += (p[..., :n] @ values[i] + p[..., n:] * v[:, :, None]).reshape(len(x), -1) @ wo[i].T
        gate, up = jnp.split(rms_norm(x, gains[i, 1]) @ gate_up[i].T, 2, 1)
        x += (nn.silu(gate) * up) @ down[i].T
        new_keys.append(k)
        new_values.append(v)
    return rms_norm(x, last_gain) @ embed.T, jnp.stack(new_keys), jnp.stack(new_values)


def dp_sgd(*args: Array) -> Tree:
    def pooled(x: Array) -> Array:
        return (x[..., :-1, :-1] + x[..., :-1, 1:] + x[..., 1:, :-1] + x[..., 1:, 1:]) / 4

    def loss(p: Tree, image: Array, label: Array) -> Array:
        c1, c2, w1, w2 = p
        features = pooled(jnp.tanh(conv(pooled(jnp.tanh(conv(image[None], c1, 2, 3))), c2, 2, 0)))
        return -nn.log_softmax(jnp.tanh(features.ravel() @ w1) @ w2)[label]

    each = jax.vmap(jax.grad(loss), (None, 0, 0))(args[:4], *args[4:])
    length = jnp.sqrt(sum((g.reshape(len(g), -1) ** 2).sum(1) for g in each))
    scale = jnp.minimum(1 / (length + 1e-6), 1) / len(length)
    return [jnp.tensordot(scale, g, 1) for g in each]
