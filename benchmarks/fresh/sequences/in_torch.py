"""The workloads as a PyTorch user writes them. `jit` is torch.compile or nothing."""

# mypy: allow-subclassing-any
import math
from typing import Any

import torch
import torch.nn.functional as F
from in_torch import Function, Jit, with_gradients
from torch import Tensor

# torch.compile unrolls long loops.
NOT_COMPILED = {"soft_dtw", "crf", "garch", "transducer", "rwkv", "delta_rule", "spiking", "all_pole"}


def soft_dtw(jit: Jit) -> Function:
    def loss(x: Tensor, y: Tensor) -> Tensor:
        cost = x.square().sum(2)[:, :, None] + y.square().sum(2)[:, None] - 2 * x @ y.mT
        b, n, m = cost.shape
        skewed = F.pad(cost, (0, n), value=1e9).flatten(1)[:, :-n].view(b, n, n + m - 1)
        last = x.new_full((b, n + 1), 1e9)
        before = F.pad(last[:, 1:], (1, 0))
        for c in skewed.unbind(2):  # one antidiagonal at a time
            r = c - (-torch.stack((before[:, :-1], last[:, :-1], last[:, 1:]))).logsumexp(0)
            before, last = last, F.pad(r, (1, 0), value=1e9)
        return last[:, -1].mean()

    return with_gradients(loss, 1)


def crf(jit: Jit) -> Function:
    def loss(emit: Tensor, trans: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        mask = torch.arange(emit.shape[1]) < lengths[:, None]
        alpha, *rest = emit.unbind(1)
        for e, m in zip(rest, mask.T[1:]):
            alpha = torch.where(m[:, None], (alpha[:, :, None] + trans).logsumexp(1) + e, alpha)
        gold = (emit.gather(2, tags[..., None])[..., 0] * mask).sum(1) + (
            trans[tags[:, :-1], tags[:, 1:]] * mask[:, 1:]
        ).sum(1)
        return (alpha.logsumexp(1) - gold).mean()

    return with_gradients(loss, 2)


def window_attention(jit: Jit) -> Function:
    def loss(q: Tensor, k: Tensor, v: Tensor, slope: Tensor) -> Tensor:
        def with_previous(x: Tensor) -> Tensor:
            x = x.unflatten(1, (-1, 64))
            return torch.cat((x.roll(1, 1), x), 2)

        back = torch.arange(64)[:, None] + 64 - torch.arange(128)
        seen = (back >= 0) & (back < 64) & (back <= torch.arange(q.shape[1]).view(-1, 64, 1))
        s = (
            20 * (q.unflatten(1, (-1, 64)) @ with_previous(k).mT / (20 * q.shape[2] ** 0.5)).tanh()
            - slope[:, None, None, None] * back
        )
        return (s.masked_fill(~seen, -math.inf).softmax(3) @ with_previous(v)).square().mean()

    return with_gradients(jit(loss), 3)


def garch(jit: Jit) -> Function:
    def cost(p: Tensor, returns: Tensor) -> Tensor:
        mu, omega, alpha, gamma, beta, nu = p.unbind(1)
        e, hs = returns - mu, [returns.var(0, correction=0)]
        for shock in (omega + (alpha + gamma * (e < 0)) * e * e)[:-1].unbind():
            hs.append(torch.addcmul(shock, beta, hs[-1]))
        h, constant = (
            torch.stack(hs),
            ((nu + 1) / 2).lgamma() - (nu / 2).lgamma() - (math.pi * (nu - 2)).log() / 2,
        )
        return -(constant - h.log() / 2 - (nu + 1) / 2 * (e * e / (h * (nu - 2))).log1p()).sum() / len(e)

    return with_gradients(cost, 1)


def transducer(jit: Jit) -> Function:
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        p = logits.log_softmax(3)
        ids = torch.stack((torch.zeros_like(F.pad(labels, (0, 1))), F.pad(labels, (0, 1))), 2)
        blank, emit = p.gather(3, ids[:, None].expand(-1, p.shape[1], -1, -1)).unbind(3)
        paths, blanks = F.pad(emit[..., :-1].cumsum(2), (1, 0)).unbind(1), blank.unbind(1)
        alpha = paths[0]
        for path, wait in zip(paths[1:], blanks):
            alpha = path + (alpha + wait - path).logcumsumexp(1)
        return -(alpha + blanks[-1])[:, -1].mean()

    return with_gradients(loss, 1)


def rwkv(jit: Jit) -> Function:
    def loss(decay: Tensor, bonus: Tensor, k: Tensor, v: Tensor) -> Tensor:
        w, a, b, top, ys = decay.exp(), 0, 0, torch.full_like(decay, -1e30), []
        for kt, vt in zip(k.unbind(1), v.unbind(1)):
            now, faded = bonus + kt, top - w
            p = torch.maximum(top, now)
            old, new = (top - p).exp(), (now - p).exp()
            ys.append((old * a + new * vt) / (old * b + new))
            top = torch.maximum(faded, kt)
            keep, add = (faded - top).exp(), (kt - top).exp()
            a, b = keep * a + add * vt, keep * b + add
        return torch.stack(ys).square().mean()

    return with_gradients(loss, 4)


def delta_rule(jit: Jit) -> Function:
    def loss(q: Tensor, k: Tensor, v: Tensor, beta: Tensor, gate: Tensor) -> Tensor:
        state, out = q.new_zeros(len(q), q.shape[2], v.shape[2]), []
        for qt, kt, vt, bt, gt in zip(*(x.view(*beta.shape, 1, -1).unbind(1) for x in (q, k, v, beta, gate))):
            state = gt * state
            state = torch.baddbmm(state, kt.mT, bt * (vt - kt @ state))
            out.append(qt @ state)
        return torch.stack(out).square().mean()

    return with_gradients(loss, 5)


def spiking(jit: Jit) -> Function:
    class Spike(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, u: Tensor) -> Tensor:
            ctx.save_for_backward(u)
            return (u > 0).to(u.dtype)

        @staticmethod
        def backward(ctx: Any, dy: Tensor) -> Tensor:
            return dy / (1 + 10 * ctx.saved_tensors[0].abs()).square()

    def loss(w: Tensor, recurrent: Tensor, readout: Tensor, x: Tensor, label: Tensor) -> Tensor:
        current = voltage = count = x.new_zeros(x.shape[1], len(recurrent))
        for drive in (x @ w).unbind():
            fired = Spike.apply(voltage - 1)
            current = 0.8 * current + drive + fired @ recurrent
            voltage, count = (0.9 * voltage + current) * (1 - fired.detach()), count + fired
        return F.cross_entropy(count / len(x) @ readout, label)

    return with_gradients(loss, 3)


def hawkes(jit: Jit) -> Function:
    def cost(base: Tensor, excite: Tensor, omori: Tensor, time: Tensor, mark: Tensor) -> Tensor:
        (c, p), kinds = omori, F.one_hot(mark, len(base)).double()
        kernel = ((-p - 1) * ((time[:, None] - time).relu() / c).log1p()).exp().tril(-1)
        rate = base[mark] + p / c * (kernel @ kinds * excite.T[mark]).sum(1)
        expected = (
            time[-1] * base.sum() + (excite.sum(1)[mark] * (1 - (1 + (time[-1] - time) / c) ** -p)).sum()
        )
        return expected - rate.log().sum()

    return with_gradients(jit(cost), 3)


def all_pole(jit: Jit) -> Function:
    def loss(x: Tensor, a: Tensor, target: Tensor) -> Tensor:
        past, ys = torch.zeros_like(a[:, 0]), []
        for xt, at in zip(x[..., None].unbind(1), a.unbind(1)):
            ys.append(xt - (at * past).sum(1, keepdim=True))
            past = torch.cat((ys[-1], past[:, :-1]), 1)
        return F.mse_loss(torch.cat(ys, 1), target)

    return with_gradients(loss, 2)
