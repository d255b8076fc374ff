"""The workloads as a PyTorch user writes them. `jit` is torch.compile or nothing."""

# ruff: noqa: E741

import torch
import torch.nn.functional as F
from in_torch import Function, Jit, with_gradients
from torch import Tensor
from torch.func import hessian, vmap

# torch.compile unrolls long loops, and takes no sparse tensors, sizes that come from data, or `poisson_net`.
NOT_COMPILED = {"selective_scan", "ctc", "experts", "wave", "kalman", "poisson_net", "conjugate_gradients"}


def mobile_block(jit: Jit) -> Function:
    def normed(x: Tensor) -> Tensor:
        return F.batch_norm(x, None, None, training=True)

    def loss(expand: Tensor, depthwise: Tensor, project: Tensor, x: Tensor) -> Tensor:
        wide = F.silu(normed(F.conv2d(x, expand)))
        mixed = F.silu(normed(F.conv2d(wide, depthwise, padding=1, groups=len(expand))))
        return (x + normed(F.conv2d(mixed, project))).tanh().square().mean()

    return with_gradients(jit(loss), 3)


def selective_scan(jit: Jit) -> Function:
    def loss(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        h, ys = 0, []
        for ut, dt, bt, ct in zip(u.unbind(1), delta.unbind(1), b.unbind(1), c.unbind(1)):
            h = (dt[..., None] * a).exp() * h + (dt * ut)[..., None] * bt[:, None]
            ys.append(h @ ct[..., None])
        return torch.stack(ys).square().mean()

    return with_gradients(loss, 5)


def message_passing(jit: Jit) -> Function:
    def loss(x: Tensor, w: Tensor, source: Tensor, target: Tensor) -> Tensor:
        h = x @ w
        sent = h.index_select(0, source)
        weight = ((sent * h.index_select(0, target)).sum(1) / 8).tanh().exp()
        total = x.new_ones(len(x)).index_add(0, target, weight)
        return (
            (torch.zeros_like(x).index_add(0, target, weight[:, None] * sent) / total[:, None])
            .square()
            .mean()
        )

    return with_gradients(jit(loss), 2)


def ctc(jit: Jit) -> Function:
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        (batch, length, _), symbols = logits.shape, labels.shape[1]
        return F.ctc_loss(
            logits.log_softmax(2).transpose(0, 1),
            labels,
            [length] * batch,
            [symbols] * batch,
            reduction="sum",
        )

    return with_gradients(loss, 1)


def experts(jit: Jit) -> Function:
    def loss(x: Tensor, router: Tensor, up: Tensor, down: Tensor) -> Tensor:
        gate, chosen = (x @ router).softmax(1).max(1)
        order = chosen.argsort()
        groups = x.index_select(0, order).split(chosen.bincount(minlength=len(up)).tolist())
        y = torch.cat([F.silu(g @ u) @ d for g, u, d in zip(groups, up.unbind(), down.unbind())])
        return (gate[order, None] * y).square().mean()

    return with_gradients(loss, 4)


def gaussian_process(jit: Jit) -> Function:
    def cost(log_scale: Tensor, x: Tensor, y: Tensor) -> Tensor:
        z = x / log_scale.exp()
        squares = z.square().sum(1)
        k = (z @ z.T - (squares[:, None] + squares) / 2).exp() + 0.1 * torch.eye(len(x), dtype=x.dtype)
        l = torch.linalg.cholesky(k)
        return (
            torch.linalg.solve_triangular(l, y[:, None], upper=False).square().sum() / 2
            + l.diagonal().log().sum()
        )

    return with_gradients(jit(cost), 1)


def wave(jit: Jit) -> Function:
    def misfit(speed: Tensor, start: Tensor, observed: Tensor) -> Tensor:
        before, now, total, squared = start, start, 0, speed**2
        for row in observed:
            p = F.pad(now, (1, 1, 1, 1))
            curvature = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * now
            before, now = now, 2 * now - before + squared * curvature
            total = total + (now[1] - row).square().sum()
        return total

    return with_gradients(misfit, 1)


def forces(jit: Jit) -> Function:
    def energy(x: Tensor) -> Tensor:
        eye = torch.eye(len(x), dtype=x.dtype)
        s = (1 - eye) / (sum((c[:, None] - c).square() for c in x.unbind(1)) + eye) ** 3
        return 2 * (s * s - s).sum()

    return with_gradients(jit(energy), 1)


def kalman(jit: Jit) -> Function:
    def cost(a: Tensor, c: Tensor, y: Tensor) -> Tensor:
        state, seen = torch.eye(len(a), dtype=a.dtype), torch.eye(len(c), dtype=a.dtype)
        m, p, total = a.new_zeros(len(a)), state, 0
        for row in y:
            m, p = a @ m, a @ p @ a.T + 0.1 * state
            s = c @ p @ c.T + seen
            gain, r = torch.linalg.solve(s, c @ p).T, row - c @ m
            total = total + r @ torch.linalg.solve(s, r) + s.slogdet()[1]
            m, p = m + gain @ r, p - gain @ s @ gain.T
        return total / 2

    return with_gradients(cost, 2)


def sliced(jit: Jit) -> Function:
    return with_gradients(jit(lambda x, y, d: ((d @ x.T).sort()[0] - (d @ y.T).sort()[0]).square().mean()), 1)


def poisson_net(jit: Jit) -> Function:
    def loss(w1: Tensor, w2: Tensor, w3: Tensor, w4: Tensor, x: Tensor) -> Tensor:
        second = vmap(hessian(lambda p: (((p @ w1).tanh() @ w2).tanh() @ w3).tanh() @ w4))(x)
        return (second[:, 0, 0] + second[:, 1, 1] - x[:, 0].sin()).square().mean()

    return with_gradients(jit(loss), 4)


def long_context(jit: Jit) -> Function:
    def loss(x: Tensor, qkv: Tensor, out: Tensor) -> Tensor:
        q, k, v = (x @ qkv).view(1, len(x), 3, -1, 64).permute(2, 0, 3, 1, 4)
        return (
            (F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(x.shape) @ out)
            .square()
            .mean()
        )

    return with_gradients(jit(loss), 3)


def edge_network(jit: Jit) -> Function:
    def loss(x: Tensor, w1: Tensor, w2: Tensor, source: Tensor, target: Tensor) -> Tensor:
        messages = F.silu(torch.cat((x.index_select(0, source), x.index_select(0, target)), 1) @ w1) @ w2
        return torch.zeros_like(x).index_add(0, target, messages).square().mean()

    return with_gradients(jit(loss), 3)


def conjugate_gradients(jit: Jit) -> Function:
    def run(start: Tensor, column: Tensor, value: Tensor, b: Tensor) -> tuple[Tensor, ...]:
        a = torch.sparse_csr_tensor(start.int(), column.int(), value)
        x, r, p = torch.zeros_like(b), b.clone(), b
        for _ in range(50):
            q, before = a @ p, r @ r
            length = float(before / (p @ q))
            x.add_(p, alpha=length)
            r.sub_(q, alpha=length)
            p = r.add(p, alpha=float(r @ r / before))
        return (x,)

    return run
