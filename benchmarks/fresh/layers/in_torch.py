"""The workloads as a PyTorch user writes them. `jit` is torch.compile or nothing."""

import torch
import torch.nn.functional as F
from in_torch import Function, Jit, with_gradients
from torch import Tensor

# torch.compile unrolls long loops.
NOT_COMPILED = {"vtrace"}


def latent_decode(jit: Jit) -> Function:
    def step(*args: Tensor) -> tuple[Tensor]:
        x, w_query, w_key, w_value, w_out, latent, rotary_keys, length = args
        heads, width, half = len(w_key), w_key.shape[1], rotary_keys.shape[2] // 2
        q = F.linear(x, w_query.flatten(0, 1)).view(len(x), heads, -1)
        plain, a, b = q.split([width, half, half], 2)
        angle = (length - 1)[:, None, None] * 10000.0 ** (-torch.arange(half) / half)
        rotated = torch.cat([a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()], 2)
        absorbed = torch.einsum("bhk,hkc->bhc", plain, w_key)
        score = (absorbed @ latent.mT + rotated @ rotary_keys.mT) / q.shape[2] ** 0.5
        p = score.masked_fill(torch.arange(latent.shape[1]) >= length[:, None, None], -torch.inf).softmax(2)
        return (torch.einsum("bhc,hck->bhk", p @ latent, w_value).flatten(1) @ w_out,)

    return jit(step)


def grpo(jit: Jit) -> Function:
    def loss(
        logits: Tensor, tokens: Tensor, old: Tensor, reference: Tensor, reward: Tensor, length: Tensor
    ) -> Tensor:
        all_logp = (logits / 0.8).log_softmax(-1)
        logp = all_logp.gather(-1, tokens[..., None])[..., 0]
        entropy = -(all_logp.exp() * all_logp).sum(-1)
        spread, centre = torch.std_mean(reward, 1, correction=0, keepdim=True)
        advantage, ratio = ((reward - centre) / (spread + 1e-4))[..., None], (logp - old).exp()
        surrogate = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
        kl = (reference - logp).exp() - (reference - logp) - 1
        mask = torch.arange(tokens.shape[2]) < length[..., None]
        return (((0.04 * kl - surrogate - 0.01 * entropy) * mask).sum(-1) / length).mean()

    return with_gradients(jit(loss), 1)


def vtrace(jit: Jit) -> Function:
    def loss(
        logits: Tensor, value: Tensor, behaviour: Tensor, action: Tensor, reward: Tensor, discount: Tensor
    ) -> Tensor:
        policy = logits.log_softmax(2)
        taken = policy.gather(2, action[..., None])[..., 0]
        with torch.no_grad():
            rho = (taken - behaviour.log_softmax(2).gather(2, action[..., None])[..., 0]).exp().clamp(max=1)
            delta, decay = rho * (reward + discount * value[1:] - value[:-1]), 0.95 * discount * rho
            corrections = [torch.zeros_like(value[0])]
            for t in reversed(range(len(reward))):
                corrections.append(torch.addcmul(delta[t], decay[t], corrections[-1]))
            vs = value + torch.stack(corrections[::-1])
            advantage = rho * (reward + discount * vs[1:] - value[:-1])
        entropy = -(policy.exp() * policy).sum(2)
        return (0.25 * (vs[:-1] - value[:-1]).square() - taken * advantage - 0.01 * entropy).mean()

    return with_gradients(loss, 2)


def c51(jit: Jit) -> Function:
    def loss(logits: Tensor, following: Tensor, action: Tensor, reward: Tensor, discount: Tensor) -> Tensor:
        rows, count = torch.arange(len(logits)), logits.shape[2]
        atoms, p = torch.linspace(-10, 10, count), following.softmax(2)
        best = p[rows, (p @ atoms).argmax(1)]
        position = ((reward[:, None] + discount[:, None] * atoms).clamp(-10, 10) + 10) * (count - 1) / 20
        lower = position.long().clamp(max=count - 2)
        part = position - lower
        m = torch.zeros_like(best).scatter_add_(1, lower, best * (1 - part))
        return F.cross_entropy(logits[rows, action], m.scatter_add_(1, lower + 1, best * part))

    return with_gradients(jit(loss), 1)


def gatv2(jit: Jit) -> Function:
    def loss(
        x: Tensor, w_source: Tensor, w_target: Tensor, bias: Tensor, a: Tensor, source: Tensor, target: Tensor
    ) -> Tensor:
        left, right = (x @ w_source).view(-1, *a.shape), torch.addmm(bias, x, w_target).view(-1, *a.shape)
        sent = left.index_select(0, source)
        score = (F.leaky_relu(sent + right.index_select(0, target), 0.2) * a).sum(2)
        empty = x.new_zeros(len(x), len(a))
        top = empty.scatter_reduce(
            0, target[:, None].expand_as(score), score.detach(), "amax", include_self=False
        )
        weight = (score - top.index_select(0, target)).exp()
        alpha = weight / empty.index_add(0, target, weight).index_select(0, target)
        return F.elu(torch.zeros_like(left).index_add(0, target, alpha[..., None] * sent)).square().mean()

    return with_gradients(jit(loss), 5)


def xdeepfm(jit: Jit) -> Function:
    def loss(x0: Tensor, w1: Tensor, w2: Tensor, out: Tensor, clicked: Tensor) -> Tensor:
        x = fields = x0.mT.contiguous()
        pooled = []
        for w in (w1, w2):
            x = F.linear((x[..., None] * fields[:, :, None]).flatten(2), w.flatten(1))
            pooled.append(x.sum(1))
        return F.binary_cross_entropy_with_logits(torch.cat(pooled, 1) @ out, clicked)

    return with_gradients(jit(loss), 4)


def triangle_update(jit: Jit) -> Function:
    def normed(x: Tensor, p: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], p[0], p[1])

    def loss(*args: Tensor) -> Tensor:
        z, w_in, w_gate, w_out, norm_in, norm_out, mask = args
        x, pair_mask = normed(z, norm_in), torch.outer(mask, mask)[..., None]
        a, a_gate, b, b_gate = F.linear(x, w_in).chunk(4, 2)
        a, b = pair_mask * a_gate.sigmoid() * a, pair_mask * b_gate.sigmoid() * b
        mixed = (a.permute(2, 0, 1).contiguous() @ b.permute(2, 1, 0).contiguous()).permute(1, 2, 0)
        update = F.linear(normed(mixed, norm_out), w_out)
        return ((z + F.linear(x, w_gate).sigmoid() * update).square() * pair_mask).mean()

    return with_gradients(jit(loss), 6)


def convex_upsample(jit: Jit) -> Function:
    def loss(flow: Tensor, mask: Tensor, truth: Tensor) -> Tensor:
        b, _, h, w = flow.shape
        weight = mask.view(b, 1, 9, 8, 8, h, w).softmax(2)
        around = F.unfold(8 * flow, 3, padding=1).view(b, 2, 9, 1, 1, h, w)
        fine = (weight * around).sum(2).permute(0, 1, 4, 2, 5, 3).reshape(truth.shape)
        return ((fine - truth).square().sum(1) + 0.01).sqrt().mean()

    return with_gradients(jit(loss), 2)


def residual_vq(jit: Jit) -> Function:
    def loss(x: Tensor, codebooks: Tensor, target: Tensor) -> Tensor:
        residual, penalty = x, x.new_zeros(())
        for book in codebooks.unbind():
            with torch.no_grad():
                nearest = torch.addmm(book.square().sum(1), residual, book.T, alpha=-2).argmin(1)
            code = F.embedding(nearest, book)
            penalty = penalty + F.mse_loss(code, residual.detach())
            penalty = penalty + 0.25 * F.mse_loss(residual, code.detach())
            residual = residual - code.detach()
        return F.mse_loss(x - residual.detach(), target) + penalty

    return with_gradients(jit(loss), 2)


def maxsim(jit: Jit) -> Function:
    def loss(queries: Tensor, documents: Tensor, length: Tensor) -> Tensor:
        similar = torch.einsum("aid,bjd->aibj", F.normalize(queries, dim=2), F.normalize(documents, dim=2))
        padding = torch.arange(documents.shape[1]) >= length[:, None]
        score = similar.masked_fill(padding, -torch.inf).max(3).values.sum(1)
        return F.cross_entropy(score, torch.arange(len(score)))

    return with_gradients(jit(loss), 2)
