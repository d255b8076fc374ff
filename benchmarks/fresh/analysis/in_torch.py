"""The workloads as a PyTorch user writes them. `jit` is torch.compile or nothing."""

import math

import torch
import torch.nn.functional as F
from in_torch import Function, Jit, with_gradients
from torch import Tensor

# torch.compile unrolls long loops, and cannot follow a tree that is data.
NOT_COMPILED = {"holt_winters", "tree_likelihood"}


def tsne(jit: Jit) -> Function:
    def loss(y: Tensor, p: Tensor) -> Tensor:
        squares = y.square().sum(1)
        spread = torch.addmm(1 + squares[:, None] + squares, y, y.T, alpha=-2)
        total = spread.reciprocal().sum() - len(y)
        return (p * ((p + 1e-12) * spread).log()).sum() + p.sum() * total.log()

    return with_gradients(jit(loss), 1)


def topic_model(jit: Jit) -> Function:
    def expected(a: Tensor, axis: int) -> Tensor:
        return (a.digamma() - a.sum(axis, keepdim=True).digamma()).exp()

    def update(gamma: Tensor, beta: Tensor, counts: Tensor) -> Tensor:
        theta = expected(gamma, 2)
        return 0.1 + theta * (counts / (theta @ beta.mT) @ beta)

    step = jit(update)

    def run(topics: Tensor, words: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        beta, counts = F.embedding(words, expected(topics, 0)), counts[:, None]
        gamma = topics.new_ones(len(words), 1, topics.shape[1])
        for _ in range(20):
            gamma = step(gamma, beta, counts)
        phi = expected(gamma, 2) * beta
        phi *= counts.mT / phi.sum(2, keepdim=True)
        return gamma[:, 0], torch.zeros_like(topics).index_add_(0, words.flatten(), phi.flatten(0, 1))

    return run


def mixed_logit(jit: Jit) -> Function:
    def loss(mu: Tensor, root: Tensor, x: Tensor, chosen: Tensor, draws: Tensor) -> Tensor:
        utility = torch.einsum("ptjd,prd->ptjr", x, F.linear(draws, root, mu))
        picked = utility.log_softmax(2).take_along_dim(chosen[..., None, None], 2)
        return math.log(draws.shape[1]) - picked.sum((1, 2)).logsumexp(1).mean()

    return with_gradients(jit(loss), 2)


def zinb_regression(jit: Jit) -> Function:
    def loss(
        beta: Tensor, dropout: Tensor, log_theta: Tensor, design: Tensor, depth: Tensor, y: Tensor
    ) -> Tensor:
        log_mu, logit, theta = design @ beta + depth[:, None], design @ dropout, log_theta.exp()
        log_total = log_mu.logaddexp(log_theta)
        zero = theta * (log_theta - log_total)
        positive = zero + y * (log_mu - log_total) + (y + theta).lgamma() - theta.lgamma() - (y + 1).lgamma()
        return (F.softplus(logit) - torch.where(y == 0, logit.logaddexp(zero), positive)).mean()

    return with_gradients(jit(loss), 3)


def holt_winters(jit: Jit) -> Function:
    def loss(rates: Tensor, log_season: Tensor, y: Tensor) -> Tensor:
        alpha, beta, gamma, damping = rates.T.contiguous().sigmoid().unbind()
        season, rows = list(log_season.T.contiguous().exp().unbind()), y.T.contiguous()
        level, trend, forecasts = rows[: len(season)].mean(0), y.new_zeros(len(y)), []
        for row in rows:
            s, damped = season.pop(0), damping * trend
            base = level + damped
            forecasts.append(base * s)
            following = base.lerp(row / s, alpha)
            level, trend = following, damped.lerp(following - level, beta)
            season.append(s.lerp(row / base, gamma))
        return F.mse_loss(torch.stack(forecasts), rows)

    return with_gradients(loss, 2)


def matrix_profile(jit: Jit) -> Function:
    def run(series: Tensor) -> tuple[Tensor]:
        windows = series.unfold(0, 64, 1)
        z = (windows - windows.mean(1, keepdim=True)) / windows.std(1, correction=0, keepdim=True)
        i = torch.arange(len(z))
        near = (i[:, None] <= i + 16) & (i[:, None] >= i - 16)
        return ((2 * (64 - (z @ z.T).masked_fill_(near, -math.inf).amax(1))).sqrt(),)

    return jit(run)


def mutual_information(jit: Jit) -> Function:
    def memberships(image: Tensor) -> Tensor:
        return (-0.5 * (31 * image.reshape(-1, 1) - torch.arange(32)).square()).softmax(1)

    def loss(affine: Tensor, moving: Tensor, fixed: Tensor) -> Tensor:
        grid = F.affine_grid(affine[None], [1, 1, *fixed.shape], align_corners=False)
        warped = F.grid_sample(moving[None, None], grid, align_corners=False)
        joint = memberships(warped).T @ memberships(fixed) / fixed.numel()
        return -(joint * ((joint + 1e-8) / (joint.sum(1).outer(joint.sum(0)) + 1e-8)).log()).sum()

    return with_gradients(jit(loss), 1)


def tree_likelihood(jit: Jit) -> Function:
    def loss(branch: Tensor, base_logits: Tensor, rates: Tensor, children: Tensor, dna: Tensor) -> Tensor:
        base, stay = base_logits.softmax(0), (-branch.outer(rates)).exp()[..., None, None]
        transition = (stay * torch.eye(4) + (1 - stay) * base).unbind()
        partial = list((dna[:, None] == torch.arange(4)[:, None]).double().unbind())
        for left, right in children.tolist():
            partial.append((transition[left] @ partial[left]) * (transition[right] @ partial[right]))
        return -(base @ partial[-1]).mean(0).log().mean()

    return with_gradients(loss, 3)


def boosted_trees(jit: Jit) -> Function:
    def run(feature: Tensor, threshold: Tensor, leaf: Tensor, x: Tensor) -> tuple[Tensor]:
        node = feature.new_zeros(len(leaf), len(x))
        for _ in range(int(math.log2(leaf.shape[1]))):
            node = 2 * node + 1 + (x.T.gather(0, feature.gather(1, node)) >= threshold.gather(1, node))
        return (leaf.gather(1, node - feature.shape[1]).sum(0).sigmoid(),)

    return jit(run)


def multigrid(jit: Jit) -> Function:
    def residual(u: Tensor, f: Tensor, shift: float) -> Tensor:
        return f - (4 + shift) * u + u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1)

    def smooth(u: Tensor, f: Tensor, shift: float) -> Tensor:
        for _ in range(2):
            u = u.add(residual(u, f, shift), alpha=0.8 / (4 + shift))
        return u

    def cycle(u: Tensor, f: Tensor, shift: float, levels: int) -> Tensor:
        u = smooth(u, f, shift)
        if levels == 0:
            return u
        coarse = F.avg_pool2d(residual(u, f, shift)[None], 2, divisor_override=1)[0]
        error = cycle(torch.zeros_like(coarse), coarse, 4 * shift, levels - 1)
        return smooth(u + F.interpolate(error[None, None], scale_factor=2)[0, 0], f, shift)

    step = jit(lambda u, f: cycle(u, f, 0.002, 5))

    def run(f: Tensor) -> tuple[Tensor, Tensor]:
        u = torch.zeros_like(f)
        for _ in range(3):
            u = step(u, f)
        return u, residual(u, f, 0.002).norm()

    return run
