"""The workloads as a JAX user writes them; each is run under jax.jit."""

# mypy: allow-untyped-decorators
import jax
import jax.numpy as jnp
from in_jax import Tree
from jax import Array, lax, nn


@jax.value_and_grad
def soft_dtw(x: Array, y: Array) -> Array:
    cost = (x**2).sum(2)[:, :, None] + (y**2).sum(2)[:, None] - 2 * x @ y.mT
    b, n, m = cost.shape
    skewed = (
        jnp.pad(cost, ((0, 0), (0, 0), (0, n)), constant_values=1e9).reshape(b, -1)[:, :-n].reshape(b, n, -1)
    )

    def step(state: Tree, c: Array) -> Tree:
        before, last = state
        r = c - nn.logsumexp(-jnp.stack((before[:-1], last[:-1], last[1:])), 0)
        return (last, jnp.pad(r, ((1, 0), (0, 0)), constant_values=1e9)), None

    far = jnp.full((n + 1, b), 1e9, x.dtype)
    return lax.scan(step, (far.at[0].set(0), far), skewed.T)[0][1][-1].mean()


def crf(emit: Array, trans: Array, tags: Array, lengths: Array) -> Tree:
    def loss(emit: Array, trans: Array) -> Array:
        def step(alpha: Array, row: Tree) -> Tree:
            return jnp.where(
                row[1][:, None], nn.logsumexp(alpha[:, :, None] + trans, 1) + row[0], alpha
            ), None

        mask = jnp.arange(emit.shape[1]) < lengths[:, None]
        alpha = lax.scan(step, emit[:, 0], (emit.swapaxes(0, 1)[1:], mask.T[1:]))[0]
        gold = (jnp.take_along_axis(emit, tags[..., None], 2)[..., 0] * mask).sum(1)
        return (
            nn.logsumexp(alpha, 1) - gold - (trans[tags[:, :-1], tags[:, 1:]] * mask[:, 1:]).sum(1)
        ).mean()

    return jax.value_and_grad(loss, (0, 1))(emit, trans)


def window_attention(q: Array, k: Array, v: Array, slope: Array) -> Tree:
    h, n, d = q.shape

    def with_previous(x: Array) -> Array:
        x = x.reshape(h, -1, 64, d)
        return jnp.concatenate((jnp.roll(x, 1, 1), x), 2)

    def loss(q: Array, k: Array, v: Array) -> Array:
        back = jnp.arange(64)[:, None] + 64 - jnp.arange(128)
        seen = (back >= 0) & (back < 64) & (back <= jnp.arange(n).reshape(-1, 64, 1))
        s = (
            20 * jnp.tanh(q.reshape(h, -1, 64, d) @ with_previous(k).mT / (20 * d**0.5))
            - slope[:, None, None, None] * back
        )
        return ((nn.softmax(jnp.where(seen, s, -jnp.inf)) @ with_previous(v)) ** 2).mean()

    return jax.value_and_grad(loss, range(3))(q, k, v)


@jax.value_and_grad
def garch(p: Array, returns: Array) -> Array:
    mu, omega, alpha, gamma, beta, nu = p.T
    e = returns - mu
    h = lax.scan(
        lambda h, shock: (shock + beta * h, h), returns.var(0), omega + (alpha + gamma * (e < 0)) * e * e
    )[1]
    constant = lax.lgamma((nu + 1) / 2) - lax.lgamma(nu / 2) - jnp.log(jnp.pi * (nu - 2)) / 2
    return -(constant - jnp.log(h) / 2 - (nu + 1) / 2 * jnp.log1p(e * e / (h * (nu - 2)))).sum() / len(e)


@jax.value_and_grad
def transducer(logits: Array, labels: Array) -> Array:
    p = nn.log_softmax(logits)
    blank = p[..., 0].swapaxes(0, 1)
    emit = jnp.take_along_axis(p[:, :, :-1], labels[:, None, :, None], 3)[..., 0].swapaxes(0, 1)
    paths = jnp.pad(emit.cumsum(2), ((0, 0), (0, 0), (1, 0)))
    alpha = lax.scan(
        lambda a, row: (row[0] + lax.cumlogsumexp(a + row[1] - row[0], 1), None),
        paths[0],
        (paths[1:], blank[:-1]),
    )[0]
    return -(alpha + blank[-1])[:, -1].mean()


def rwkv(*args: Array) -> Tree:
    def loss(decay: Array, bonus: Array, k: Array, v: Array) -> Array:
        w, zero = jnp.exp(decay), jnp.zeros_like(k[:, 0])

        def step(state: Tree, row: Tree) -> Tree:
            (a, b, top), (kt, vt) = state, row
            p, q = jnp.maximum(top, bonus + kt), jnp.maximum(top - w, kt)
            old, new, keep, add = (
                jnp.exp(top - p),
                jnp.exp(bonus + kt - p),
                jnp.exp(top - w - q),
                jnp.exp(kt - q),
            )
            return (keep * a + add * vt, keep * b + add, q), (old * a + new * vt) / (old * b + new)

        return (
            lax.scan(step, (zero, zero, zero - 1e30), (k.swapaxes(0, 1), v.swapaxes(0, 1)))[1] ** 2
        ).mean()

    return jax.value_and_grad(loss, range(4))(*args)


def delta_rule(*args: Array) -> Tree:
    def head(q: Array, k: Array, v: Array, beta: Array, gate: Array) -> Array:
        def step(state: Array, row: Tree) -> Tree:
            qt, kt, vt, bt, gt = row
            state = gt * state
            state += jnp.outer(kt, bt * (vt - kt @ state))
            return state, qt @ state

        return lax.scan(step, jnp.zeros((q.shape[1], v.shape[1])), (q, k, v, beta, gate))[1]

    return jax.value_and_grad(lambda *a: (jax.vmap(head)(*a) ** 2).mean(), range(5))(*args)


def spiking(w: Array, recurrent: Array, readout: Array, x: Array, label: Array) -> Tree:
    @jax.custom_jvp
    def spike(u: Array) -> Array:
        return (u > 0).astype(u.dtype)

    spike.defjvps(lambda du, _, u: du / (1 + 10 * abs(u)) ** 2)

    def loss(w: Array, recurrent: Array, readout: Array) -> Array:
        def step(state: Tree, drive: Array) -> Tree:
            current, voltage, count = state
            fired = spike(voltage - 1)
            current = 0.8 * current + drive + fired @ recurrent
            return (current, (0.9 * voltage + current) * (1 - lax.stop_gradient(fired)), count + fired), None

        count = lax.scan(step, (jnp.zeros((len(label), len(recurrent))),) * 3, x @ w)[0][2]
        return -nn.log_softmax(count / len(x) @ readout)[jnp.arange(len(label)), label].mean()

    return jax.value_and_grad(loss, range(3))(w, recurrent, readout)


def hawkes(base: Array, excite: Array, omori: Array, time: Array, mark: Array) -> Tree:
    def cost(base: Array, excite: Array, omori: Array) -> Array:
        c, p = omori
        kernel = jnp.tril(jnp.exp((-p - 1) * jnp.log1p(nn.relu(time[:, None] - time) / c)), -1)
        rate = base[mark] + p / c * (kernel @ nn.one_hot(mark, len(base)) * excite.T[mark]).sum(1)
        expected = (
            time[-1] * base.sum() + (excite.sum(1)[mark] * (1 - (1 + (time[-1] - time) / c) ** -p)).sum()
        )
        return expected - jnp.log(rate).sum()

    return jax.value_and_grad(cost, range(3))(base, excite, omori)


def all_pole(x: Array, a: Array, target: Array) -> Tree:
    def step(past: Array, row: Tree) -> Tree:
        y = row[0] - (row[1] * past).sum(1)
        return jnp.concatenate((y[:, None], past[:, :-1]), 1), y

    def loss(x: Array, a: Array) -> Array:
        return ((lax.scan(step, jnp.zeros_like(a[:, 0]), (x.T, a.swapaxes(0, 1)))[1].T - target) ** 2).mean()

    return jax.value_and_grad(loss, (0, 1))(x, a)
