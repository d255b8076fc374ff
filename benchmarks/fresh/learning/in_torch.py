"""The workloads as a PyTorch user writes them. `jit` is torch.compile or nothing."""

# mypy: allow-subclassing-any
import math
from typing import Any

import torch
import torch.nn.functional as F
from in_torch import Function, Jit, with_gradients
from torch import Tensor

# torch.compile unrolls long loops, and takes no sparse tensors.
NOT_COMPILED = {"sinkhorn", "appnp"}


def sinkhorn(jit: Jit) -> Function:
    def transport(x: Tensor, y: Tensor) -> Tensor:
        cost, eps = (x[:, None] - y).square().sum(2), 0.5
        g = y.new_zeros(len(y))
        for _ in range(20):
            f = -eps * (((g - cost) / eps).logsumexp(1) - math.log(len(y)))
            g = -eps * (((f[:, None] - cost) / eps).logsumexp(0) - math.log(len(x)))
        return (((f[:, None] + g - cost) / eps).exp() * cost).mean()

    return with_gradients(transport, 2)


def kan(jit: Jit) -> Function:
    def loss(x: Tensor, base: Tensor, spline: Tensor, t: Tensor) -> Tensor:
        z = x[..., None]
        b = ((z >= t[:-1]) & (z < t[1:])).float()
        for k in (1, 2, 3):
            b = (z - t[: -k - 1]) / (t[k:-1] - t[: -k - 1]) * b[..., :-1] + (t[k + 1 :] - z) / (
                t[k + 1 :] - t[1:-k]
            ) * b[..., 1:]
        return (F.silu(x) @ base + b.flatten(1) @ spline.flatten(0, 1)).square().mean()

    return with_gradients(jit(loss), 3)


def capsules(jit: Jit) -> Function:
    def loss(u: Tensor, w: Tensor, label: Tensor) -> Tensor:
        votes = torch.einsum("ijqp,bip->bijq", w, u).contiguous()
        logits = u.new_zeros(votes.shape[:3])
        for step in range(3):
            s = (logits.softmax(2)[..., None] * votes).sum(1)
            n = s.square().sum(2, keepdim=True)
            v = s * n.sqrt() / (1 + n)
            if step < 2:
                logits = logits + (votes * v[:, None]).sum(3)
        length, present = v.norm(dim=2), F.one_hot(label, w.shape[1])
        return (
            present * (0.9 - length).relu().square() + 0.5 * (1 - present) * (length - 0.1).relu().square()
        ).sum() / len(u)

    return with_gradients(jit(loss), 2)


def field_aware_fm(jit: Jit) -> Function:
    def loss(table: Tensor, linear: Tensor, ids: Tensor, clicked: Tensor) -> Tensor:
        fields, rows = ids.shape[1], table.flatten(0, 1)
        f, g = torch.triu_indices(fields, fields, 1)
        pairs = rows.index_select(0, (ids[:, f] * fields + g).flatten()) * rows.index_select(
            0, (ids[:, g] * fields + f).flatten()
        )
        return F.binary_cross_entropy_with_logits(
            linear[ids].sum(1) + pairs.view(len(ids), -1).sum(1), clicked
        )

    return with_gradients(jit(loss), 2)


def spline_flow(jit: Jit) -> Function:
    def loss(widths: Tensor, heights: Tensor, slopes: Tensor, x: Tensor) -> Tensor:
        w, h, x = widths.softmax(2), heights.softmax(2), x[..., None]
        right, top = w.cumsum(2), h.cumsum(2)
        k = (right <= x).sum(2, keepdim=True).clamp(max=w.shape[2] - 1)
        w, h, right, top = (v.gather(2, k) for v in (w, h, right, top))
        d0, d1 = F.softplus(slopes.gather(2, k)), F.softplus(slopes.gather(2, k + 1))
        s, t = h / w, (x - right) / w + 1
        below = s + (d0 + d1 - 2 * s) * t * (1 - t)
        y = top - h + h * (s * t * t + d0 * t * (1 - t)) / below
        log_det = (s * s * (d1 * t * t + 2 * s * t * (1 - t) + d0 * (1 - t) ** 2)).log() - 2 * below.log()
        return (8 * (y - 0.5) ** 2 - log_det).mean()

    return with_gradients(jit(loss), 3)


def lambdarank(jit: Jit) -> Function:
    def loss(score: Tensor, relevance: Tensor) -> Tensor:
        rank = (score[:, None] > score[..., None]).sum(2)
        discount, gain = 1 / (rank + 2).log2(), relevance.exp2() - 1
        w = (gain[..., None] - gain[:, None]).relu() * (discount[..., None] - discount[:, None]).abs()
        return ((w * F.softplus(score[:, None] - score[..., None])).sum((1, 2)) / gain.sum(1)).mean()

    return with_gradients(jit(loss), 1)


def appnp(jit: Jit) -> Function:
    class Symmetric(torch.autograd.Function):
        """Spares PyTorch transposing the matrix in each backward step."""

        @staticmethod
        def forward(ctx: Any, z: Tensor, a: Tensor) -> Tensor:
            ctx.a = a
            return a @ z

        @staticmethod
        def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None]:
            return ctx.a @ dy, None

    def loss(h: Tensor, start: Tensor, column: Tensor, value: Tensor, label: Tensor) -> Tensor:
        a, z, teleport = (
            torch.sparse_csr_tensor(start.int(), column.int(), value, (len(h), len(h))),
            h,
            0.1 * h,
        )
        for _ in range(10):
            z = teleport.add(Symmetric.apply(z, a), alpha=0.9)
        return F.cross_entropy(z, label)

    return with_gradients(loss, 1)


def rotate(jit: Jit) -> Function:
    def loss(entity: Tensor, phase: Tensor, head: Tensor, relation: Tensor, tails: Tensor) -> Tensor:
        (hr, hi), (tr, ti), angle = (
            F.embedding(head, entity).chunk(2, 1),
            F.embedding(tails, entity).chunk(2, 2),
            phase[relation],
        )
        re, im = hr * angle.cos() - hi * angle.sin(), hr * angle.sin() + hi * angle.cos()
        score = 12 - ((re[:, None] - tr).square() + (im[:, None] - ti).square() + 1e-9).sqrt().sum(2)
        negative = score[:, 1:]
        return (
            F.softplus(-score[:, 0]) + (negative.detach().softmax(1) * F.softplus(negative)).sum(1)
        ).mean()

    return with_gradients(jit(loss), 2)
