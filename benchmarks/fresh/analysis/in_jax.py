"""The workloads as a JAX user writes them; each is run under jax.jit."""

# mypy: allow-untyped-decorators
import jax
import jax.numpy as jnp
from in_jax import Tree
from jax import Array, lax, nn
from jax.scipy.ndimage import map_coordinates
from jax.scipy.special import digamma, gammaln


@jax.value_and_grad
def tsne(y: Array, p: Array) -> Array:
    squares = (y * y).sum(1)
    spread = 1 + squares[:, None] + squares - 2 * y @ y.T
    return (p * jnp.log((p + 1e-12) * spread)).sum() + p.sum() * jnp.log((1 / spread).sum() - len(y))


def topic_model(topics: Array, words: Array, counts: Array) -> Tree:
    def expected(a: Array) -> Array:
        return jnp.exp(digamma(a) - digamma(a.sum(0)))

    def infer(beta: Array, counts: Array) -> Tree:
        def step(gamma: Array, _: None) -> Tree:
            theta = expected(gamma)
            return 0.1 + theta * (counts / (beta @ theta) @ beta), None

        gamma = lax.scan(step, jnp.ones(beta.shape[1]), length=20)[0]
        phi = expected(gamma) * beta
        return gamma, phi * (counts / phi.sum(1))[:, None]

    gamma, phi = jax.vmap(infer)(expected(topics)[words], counts)
    return gamma, jnp.zeros_like(topics).at[words].add(phi)


def mixed_logit(mu: Array, root: Array, x: Array, chosen: Array, draws: Array) -> Tree:
    def loss(mu: Array, root: Array) -> Array:
        utility = jnp.einsum("ptjd,prd->ptjr", x, mu + draws @ root.T)
        picked = jnp.take_along_axis(nn.log_softmax(utility, 2), chosen[..., None, None], 2)
        return jnp.log(draws.shape[1]) - nn.logsumexp(picked.sum((1, 2)), 1).mean()

    return jax.value_and_grad(loss, (0, 1))(mu, root)


def zinb_regression(*args: Array) -> Tree:
    def loss(beta: Array, dropout: Array, log_theta: Array, design: Array, depth: Array, y: Array) -> Array:
        log_mu, logit, theta = design @ beta + depth[:, None], design @ dropout, jnp.exp(log_theta)
        log_total = jnp.logaddexp(log_mu, log_theta)
        zero = theta * (log_theta - log_total)
        positive = zero + y * (log_mu - log_total) + gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
        return (nn.softplus(logit) - jnp.where(y == 0, jnp.logaddexp(logit, zero), positive)).mean()

    return jax.value_and_grad(loss, range(3))(*args)


def holt_winters(rates: Array, log_season: Array, y: Array) -> Tree:
    def loss(rates: Array, log_season: Array) -> Array:
        (alpha, beta, gamma, damping), period = nn.sigmoid(rates.T), log_season.shape[1]

        def step(state: Tree, now: Tree) -> Tree:
            (level, trend, season), (slot, row) = state, now
            s, base = season[slot], level + damping * trend
            following = alpha * row / s + (1 - alpha) * base
            trend = beta * (following - level) + (1 - beta) * damping * trend
            return (following, trend, season.at[slot].set(gamma * row / base + (1 - gamma) * s)), base * s

        start = y[:, :period].mean(1), jnp.zeros(len(y)), jnp.exp(log_season.T)
        forecasts = lax.scan(step, start, (jnp.arange(y.shape[1]) % period, y.T))[1]
        return jnp.mean((forecasts - y.T) ** 2)

    return jax.value_and_grad(loss, (0, 1))(rates, log_season)


def matrix_profile(series: Array) -> Array:
    i = jnp.arange(len(series) - 63)
    windows = series[i[:, None] + jnp.arange(64)]
    z = (windows - windows.mean(1, keepdims=True)) / windows.std(1, keepdims=True)
    return jnp.sqrt(2 * (64 - jnp.where(abs(i[:, None] - i) > 16, z @ z.T, -jnp.inf).max(1)))


@jax.value_and_grad
def mutual_information(affine: Array, moving: Array, fixed: Array) -> Array:
    def memberships(image: Array) -> Array:
        return nn.softmax(-0.5 * (31 * image.reshape(-1, 1) - jnp.arange(32)) ** 2)

    h, w = fixed.shape
    across, down = jnp.meshgrid((2 * jnp.arange(w) + 1) / w - 1, (2 * jnp.arange(h) + 1) / h - 1)
    x, y = jnp.tensordot(affine, jnp.stack((across, down, jnp.ones_like(down))), 1)
    warped = map_coordinates(moving, [((y + 1) * h - 1) / 2, ((x + 1) * w - 1) / 2], order=1)
    joint = memberships(warped).T @ memberships(fixed) / fixed.size
    return -(joint * jnp.log((joint + 1e-8) / (jnp.outer(joint.sum(1), joint.sum(0)) + 1e-8))).sum()


def tree_likelihood(branch: Array, base_logits: Array, rates: Array, children: Array, dna: Array) -> Tree:
    def loss(branch: Array, base_logits: Array, rates: Array) -> Array:
        base, stay = nn.softmax(base_logits), jnp.exp(-jnp.outer(branch, rates))[..., None, None]
        transition, (leaves, sites) = stay * jnp.eye(4) + (1 - stay) * base, dna.shape

        def join(partial: Array, row: Tree) -> Tree:
            node, pair = row
            left, right = transition[pair] @ partial[pair]
            return partial.at[node].set(left * right), None

        tips = nn.one_hot(dna, 4, axis=1)[:, None]
        partial = jnp.zeros((2 * leaves - 1, len(rates), 4, sites)).at[:leaves].set(tips)
        partial = lax.scan(join, partial, (leaves + jnp.arange(leaves - 1), children))[0]
        return -jnp.log((base @ partial[-1]).mean(0)).mean()

    return jax.value_and_grad(loss, range(3))(branch, base_logits, rates)


def boosted_trees(feature: Array, threshold: Array, leaf: Array, x: Array) -> Array:
    def predict(feature: Array, threshold: Array, leaf: Array) -> Array:
        node, rows = jnp.zeros(len(x), int), jnp.arange(len(x))
        for _ in range(len(feature).bit_length()):
            node = 2 * node + 1 + (x[rows, feature[node]] >= threshold[node])
        return leaf[node - len(feature)]

    return nn.sigmoid(jax.vmap(predict)(feature, threshold, leaf).sum(0))


def multigrid(f: Array) -> Tree:
    def residual(u: Array, f: Array, shift: float) -> Array:
        around = jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1)
        return f - (4 + shift) * u + around

    def smooth(u: Array, f: Array, shift: float) -> Array:
        return lax.scan(lambda u, _: (u + 0.8 / (4 + shift) * residual(u, f, shift), None), u, length=2)[0]

    def cycle(u: Array, f: Array, shift: float, levels: int) -> Array:
        u = smooth(u, f, shift)
        if levels == 0:
            return u
        coarse = residual(u, f, shift).reshape(len(u) // 2, 2, -1, 2).sum((1, 3))
        error = cycle(jnp.zeros_like(coarse), coarse, 4 * shift, levels - 1)
        return smooth(u + error.repeat(2, 0).repeat(2, 1), f, shift)

    u = lax.scan(lambda u, _: (cycle(u, f, 0.002, 5), None), jnp.zeros_like(f), length=3)[0]
    return u, jnp.linalg.norm(residual(u, f, 0.002))
