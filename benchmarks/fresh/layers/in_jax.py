"""The workloads as a JAX user writes them; each is run under jax.jit."""

# mypy: allow-untyped-decorators
import jax
import jax.numpy as jnp
from in_jax import Tree, normed
from jax import Array, lax, nn


def picked(x: Array, ids: Array) -> Array:
    return jnp.take_along_axis(x, ids[..., None], -1)[..., 0]


def latent_decode(*args: Array) -> Array:
    x, w_query, w_key, w_value, w_out, latent, rotary_keys, length = args
    width, half = w_key.shape[1], rotary_keys.shape[2] // 2
    q = jnp.einsum("bd,hkd->bhk", x, w_query)
    plain, a, b = jnp.split(q, [width, width + half], 2)
    angle = (length - 1)[:, None, None] * 10000.0 ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    rotated = jnp.concatenate([a * cos - b * sin, a * sin + b * cos], 2)
    absorbed = jnp.einsum("bhk,hkc->bhc", plain, w_key)
    score = (absorbed @ latent.mT + rotated @ rotary_keys.mT) / q.shape[2] ** 0.5
    p = nn.softmax(jnp.where(jnp.arange(latent.shape[1]) < length[:, None, None], score, -jnp.inf))
    return jnp.einsum("bhc,hck->bhk", p @ latent, w_value).reshape(len(x), -1) @ w_out


@jax.value_and_grad
def grpo(logits: Array, tokens: Array, old: Array, reference: Array, reward: Array, length: Array) -> Array:
    all_logp = nn.log_softmax(logits / 0.8)
    logp, entropy = picked(all_logp, tokens), -(jnp.exp(all_logp) * all_logp).sum(-1)
    advantage = ((reward - reward.mean(1, keepdims=True)) / (reward.std(1, keepdims=True) + 1e-4))[..., None]
    ratio = jnp.exp(logp - old)
    surrogate = jnp.minimum(ratio * advantage, jnp.clip(ratio, 0.8, 1.2) * advantage)
    kl = jnp.exp(reference - logp) - (reference - logp) - 1
    mask = jnp.arange(tokens.shape[2]) < length[..., None]
    return (((0.04 * kl - surrogate - 0.01 * entropy) * mask).sum(-1) / length).mean()


def vtrace(
    logits: Array, value: Array, behaviour: Array, action: Array, reward: Array, discount: Array
) -> Tree:
    def step(later: Array, now: Tree) -> Tree:
        correction = now[0] + now[1] * later
        return correction, correction

    def loss(logits: Array, value: Array) -> Array:
        policy, v = nn.log_softmax(logits), lax.stop_gradient(value)
        taken = picked(policy, action)
        rho = lax.stop_gradient(jnp.minimum(jnp.exp(taken - picked(nn.log_softmax(behaviour), action)), 1))
        delta, decay = rho * (reward + discount * v[1:] - v[:-1]), 0.95 * discount * rho
        vs = v.at[:-1].add(lax.scan(step, jnp.zeros_like(v[0]), (delta, decay), reverse=True)[1])
        advantage = rho * (reward + discount * vs[1:] - v[:-1])
        entropy = -(jnp.exp(policy) * policy).sum(2)
        return (0.25 * (vs[:-1] - value[:-1]) ** 2 - taken * advantage - 0.01 * entropy).mean()

    return jax.value_and_grad(loss, (0, 1))(logits, value)


@jax.value_and_grad
def c51(logits: Array, following: Array, action: Array, reward: Array, discount: Array) -> Array:
    rows, count = jnp.arange(len(logits)), logits.shape[2]
    atoms, p = jnp.linspace(-10, 10, count), nn.softmax(following)
    best = p[rows, (p @ atoms).argmax(1)]
    position = (jnp.clip(reward[:, None] + discount[:, None] * atoms, -10, 10) + 10) * (count - 1) / 20
    lower = jnp.minimum(position.astype(int), count - 2)
    part = position - lower
    m = jnp.zeros_like(best).at[rows[:, None], lower].add(best * (1 - part))
    m = m.at[rows[:, None], lower + 1].add(best * part)
    return -(m * nn.log_softmax(logits[rows, action])).sum(1).mean()


def gatv2(*args: Array) -> Tree:
    source, target = args[5:]

    def loss(x: Array, w_source: Array, w_target: Array, bias: Array, a: Array) -> Array:
        left, right = (x @ w_source).reshape(-1, *a.shape), (x @ w_target + bias).reshape(-1, *a.shape)
        sent = left[source]
        score = (nn.leaky_relu(sent + right[target], 0.2) * a).sum(2)
        weight = jnp.exp(score - jax.ops.segment_max(lax.stop_gradient(score), target, len(x))[target])
        alpha = weight / jax.ops.segment_sum(weight, target, len(x))[target]
        return (nn.elu(jax.ops.segment_sum(alpha[..., None] * sent, target, len(x))) ** 2).mean()

    return jax.value_and_grad(loss, range(5))(*args[:5])


def xdeepfm(*args: Array) -> Tree:
    def loss(x0: Array, w1: Array, w2: Array, out: Array, clicked: Array) -> Array:
        x1 = jnp.einsum("hij,bid,bjd->bhd", w1, x0, x0)
        x2 = jnp.einsum("hij,bid,bjd->bhd", w2, x1, x0)
        logits = jnp.concatenate([x1, x2], 1).sum(2) @ out
        return (nn.softplus(logits) - clicked * logits).mean()

    return jax.value_and_grad(loss, range(4))(*args)


def triangle_update(*args: Array) -> Tree:
    def loss(
        z: Array, w_in: Array, w_gate: Array, w_out: Array, norm_in: Array, norm_out: Array, mask: Array
    ) -> Array:
        x, pair_mask = normed(z) * norm_in[0] + norm_in[1], jnp.outer(mask, mask)[..., None]
        a, a_gate, b, b_gate = jnp.split(x @ w_in.T, 4, 2)
        a, b = pair_mask * nn.sigmoid(a_gate) * a, pair_mask * nn.sigmoid(b_gate) * b
        update = (normed(jnp.einsum("ikh,jkh->ijh", a, b)) * norm_out[0] + norm_out[1]) @ w_out.T
        return ((z + nn.sigmoid(x @ w_gate.T) * update) ** 2 * pair_mask).mean()

    return jax.value_and_grad(loss, range(6))(*args)


def convex_upsample(flow: Array, mask: Array, truth: Array) -> Tree:
    def loss(flow: Array, mask: Array) -> Array:
        b, _, h, w = flow.shape
        weight = nn.softmax(mask.reshape(b, 9, 8, 8, h, w), 1)
        padded = jnp.pad(8 * flow, ((0, 0), (0, 0), (1, 1), (1, 1)))
        around = jnp.stack([padded[..., i : i + h, j : j + w] for i in range(3) for j in range(3)], 2)
        # As a broadcast product and a sum, this crashes XLA's CPU backend.
        fine = jnp.einsum("bkijhw,bckhw->bchiwj", weight, around).reshape(truth.shape)
        return jnp.sqrt(((fine - truth) ** 2).sum(1) + 0.01).mean()

    return jax.value_and_grad(loss, (0, 1))(flow, mask)


def residual_vq(x: Array, codebooks: Array, target: Array) -> Tree:
    def stage(residual: Array, book: Array) -> Tree:
        code = book[((book**2).sum(1) - 2 * residual @ book.T).argmin(1)]
        rest = residual - lax.stop_gradient(code)
        return rest, ((code - lax.stop_gradient(residual)) ** 2).mean() + 0.25 * (rest**2).mean()

    def loss(x: Array, codebooks: Array) -> Array:
        residual, penalties = lax.scan(stage, x, codebooks)
        return ((x - lax.stop_gradient(residual) - target) ** 2).mean() + penalties.sum()

    return jax.value_and_grad(loss, (0, 1))(x, codebooks)


def maxsim(queries: Array, documents: Array, length: Array) -> Tree:
    def loss(queries: Array, documents: Array) -> Array:
        q, d = (x / jnp.linalg.norm(x, axis=2, keepdims=True) for x in (queries, documents))
        present = jnp.arange(d.shape[1]) < length[:, None]
        score = jnp.where(present, jnp.einsum("aid,bjd->aibj", q, d), -jnp.inf).max(3).sum(1)
        return -jnp.diagonal(nn.log_softmax(score)).mean()

    return jax.value_and_grad(loss, (0, 1))(queries, documents)
