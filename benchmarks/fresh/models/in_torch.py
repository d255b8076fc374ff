"""The workloads as a PyTorch user writes them. `jit` is torch.compile or nothing."""

import math

import torch
import torch.nn.functional as F
from in_torch import Function, Jit, with_gradients
from torch import Tensor
from torch.func import grad, vjp, vmap

Tensors = tuple[Tensor, ...]

# Loops that torch.compile would unroll for long compile their step alone.
NOT_COMPILED: set[str] = set()


def wavenet(jit: Jit) -> Function:
    def loss(
        embed: Tensor, dilated: Tensor, residual: Tensor, skip: Tensor, head: Tensor, audio: Tensor
    ) -> Tensor:
        h, skips = F.embedding(audio[:, :-1], embed).mT, embed.new_zeros(())
        for layer, (w, r, s) in enumerate(zip(dilated, residual, skip, strict=True)):
            a, b = F.conv1d(F.pad(h, (2**layer, 0)), w, dilation=2**layer).chunk(2, 1)
            z = a.tanh() * b.sigmoid()
            h, skips = h + F.conv1d(z, r[..., None]), skips + F.conv1d(z, s[..., None])
        return F.cross_entropy(F.linear(F.elu(skips).mT, head).flatten(0, 1), audio[:, 1:].flatten())

    return with_gradients(jit(loss), 5)


def diffusion_unet(jit: Jit) -> Function:
    def block(x: Tensor, w: Tensor) -> Tensor:
        return F.conv2d(F.silu(F.group_norm(x, 8)), w, padding=1)

    def loss(*args: Tensor) -> Tensor:
        stem, encode, down, middle, up, decode, head, time, image, noise, t = args
        angle, phase = t.view(-1, 1, 1, 1) * math.pi / 2, t[:, None] * torch.linspace(1, 30, len(time) // 2)
        embedding = torch.cat((phase.sin(), phase.cos()), 1)
        first = F.conv2d(angle.cos() * image + angle.sin() * noise, stem, padding=1)
        fine = first + block(first, encode)
        coarse = F.conv2d(fine, down, stride=2, padding=1) + (embedding @ time)[..., None, None]
        joined = torch.cat((fine, F.conv_transpose2d(coarse + block(coarse, middle), up, stride=2)), 1)
        return F.mse_loss(block(block(joined, decode), head), noise)

    return with_gradients(jit(loss), 8)


def iwae_training(jit: Jit) -> Function:
    def bound(p: list[Tensor], x: Tensor, noise: Tensor) -> Tensor:
        encode, latent, decode, pixels, bias = p
        mu, log_sigma = ((x @ encode).tanh() @ latent).chunk(2, 1)
        z = mu + log_sigma.exp() * noise
        logits = (z @ decode).tanh() @ pixels + bias
        error = F.binary_cross_entropy_with_logits(logits, x.expand_as(logits), reduction="none").sum(2)
        log_ratio = (0.5 * (noise.square() - z.square()) + log_sigma).sum(2)
        return math.log(len(noise)) - (log_ratio - error).logsumexp(0).mean()

    loss = jit(bound)

    def run(*args: Tensor) -> Tensors:
        p, losses = [a.clone().requires_grad_() for a in args[:5]], []
        optimiser = torch.optim.Adam(p, lr=1e-3, eps=1e-4, fused=True)
        for x, noise in zip(*args[5:], strict=True):
            optimiser.zero_grad()
            value = loss(p, x, noise)
            value.backward()
            optimiser.step()
            losses.append(value.detach())
        return torch.stack(losses), *(a.detach() for a in p)

    return run


def wgan_gp(jit: Jit) -> Function:
    def loss(
        w1: Tensor, w2: Tensor, w3: Tensor, head: Tensor, real: Tensor, fake: Tensor, mix: Tensor
    ) -> Tensor:
        def critic(x: Tensor) -> Tensor:
            for w in (w1, w2, w3):
                x = F.silu(F.conv2d(x, w, stride=2, padding=1))
            return x.flatten(1) @ head

        slope: Tensor = grad(lambda x: critic(x).sum())(fake.lerp(real, mix.view(-1, 1, 1, 1)))
        penalty = (slope.square().sum((1, 2, 3)).sqrt() - 1).square().mean()
        return critic(fake).mean() - critic(real).mean() + 10 * penalty

    return with_gradients(jit(loss), 4)


def maml(jit: Jit) -> Function:
    def error(p: Tensors, x: Tensor, y: Tensor) -> Tensor:
        w1, b1, w2, b2, w3 = p
        return (((x[:, None] * w1 + b1).tanh() @ w2 + b2).tanh() @ w3 - y).square().mean()

    def task(p: Tensors, x: Tensor, y: Tensor) -> Tensor:
        for _ in range(5):
            p = tuple(a - 0.01 * g for a, g in zip(p, grad(error)(p, x[0], y[0]), strict=True))
        return error(p, x[1], y[1])

    return with_gradients(jit(lambda *args: vmap(task, (None, 0, 0))(args[:5], *args[5:]).mean()), 5)


def ffjord(jit: Jit) -> Function:
    def rk4(p: Tensors, probe: Tensor, t: Tensor, z: Tensor, dt: float) -> Tensors:
        w1, time, w2, w3 = p

        def dynamics(t: Tensor, z: Tensor) -> Tensors:
            velocity, pull = vjp(lambda z: (F.softplus(z @ w1 + t * time) @ w2).tanh() @ w3, z)[:2]
            return velocity, (pull(probe)[0] * probe).sum(1)

        k1, d1 = dynamics(t, z)
        k2, d2 = dynamics(t + dt / 2, z + dt / 2 * k1)
        k3, d3 = dynamics(t + dt / 2, z + dt / 2 * k2)
        k4, d4 = dynamics(t + dt, z + dt * k3)
        return z + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4), dt / 6 * (d1 + 2 * d2 + 2 * d3 + d4)

    step = jit(rk4)

    def loss(w1: Tensor, time: Tensor, w2: Tensor, w3: Tensor, z: Tensor, probe: Tensor) -> Tensor:
        log_det = z.new_zeros(len(z))
        for t in torch.arange(8) / 8:
            z, change = step((w1, time, w2, w3), probe, t, z, 1 / 8)
            log_det = log_det + change
        return (0.5 * z.square().sum(1) - log_det).mean()

    return with_gradients(loss, 4)


def neural_turing(jit: Jit) -> Function:
    def address(memory: Tensor, last: Tensor, head: Tensor) -> Tensor:
        key, strength, gate, sharpness, shift = head.split_with_sizes([memory.shape[2], 1, 1, 1, 3], 1)
        key, s = key.tanh(), shift.softmax(1)
        lengths = memory.norm(dim=2) * key.norm(dim=1, keepdim=True) + 1e-6
        content = (F.softplus(strength) * (memory @ key[..., None])[..., 0] / lengths).softmax(1)
        w = last.lerp(content, gate.sigmoid())
        shifted = s[:, :1] * w.roll(-1, 1) + s[:, 1:2] * w + s[:, 2:] * w.roll(1, 1)
        sharp = shifted.pow(1 + F.softplus(sharpness))
        return sharp / sharp.sum(1, keepdim=True)

    def cell(p: Tensors, state: Tensors, x: Tensor) -> tuple[Tensors, Tensor]:
        (control, heads, out), (memory, writing, reading, read) = p, state
        h, m = (torch.cat((x, read), 1) @ control).tanh(), memory.shape[2]
        write_head, read_head, erase, add = (h @ heads).split_with_sizes([m + 6, m + 6, m, m], 1)
        writing = address(memory, writing, write_head)
        memory = memory + writing[..., None] * (add.tanh()[:, None] - memory * erase.sigmoid()[:, None])
        reading = address(memory, reading, read_head)
        read = (reading[:, None] @ memory)[:, 0]
        return (memory, writing, reading, read), torch.cat((h, read), 1) @ out

    step = jit(cell)

    def loss(control: Tensor, heads: Tensor, out: Tensor, start: Tensor, x: Tensor, target: Tensor) -> Tensor:
        batch, logits = x.shape[1], []
        w = (-0.1 * torch.arange(len(start))).softmax(0).repeat(batch, 1)
        state = start.repeat(batch, 1, 1), w, w.clone(), x.new_zeros(batch, start.shape[1])
        for row in x:
            state, y = step((control, heads, out), state, row)
            logits.append(y)
        return F.binary_cross_entropy_with_logits(torch.stack(logits), target)

    return with_gradients(loss, 4)


def slot_attention(jit: Jit) -> Function:
    def loss(
        x: Tensor, qkv: Tensor, cell: Tensor, w1: Tensor, w2: Tensor, slots: Tensor, target: Tensor
    ) -> Tensor:
        d, (wq, wk, wv), (wi, wh) = x.shape[2], qkv.unbind(), cell.unbind()
        inputs = F.layer_norm(x, (d,))
        k, v = inputs @ wk, inputs @ wv
        for _ in range(3):
            share = (F.layer_norm(slots, (d,)) @ wq * d**-0.5 @ k.mT).softmax(1) + 1e-8
            update = share / share.sum(2, keepdim=True) @ v
            slots = torch.gru_cell(update.flatten(0, 1), slots.flatten(0, 1), wi, wh).view_as(slots)
            slots = slots + F.gelu(F.layer_norm(slots, (d,)) @ w1) @ w2
        return F.mse_loss(slots, target)

    return with_gradients(jit(loss), 5)


def llama_decode(jit: Jit) -> Function:
    def run(*args: Tensor) -> Tensors:
        embed, gains, wq, wkv, wo, gate_up, down, last_gain, keys, values, token = args
        layers, batch, groups, n, e = keys.shape
        angle = n * 10000 ** (-torch.arange(0, e, 2) / e)
        cos, sin = angle.cos(), angle.sin()

        def rotary(x: Tensor) -> Tensor:
            a, b = x.chunk(2, -1)
            return torch.cat((a * cos - b * sin, a * sin + b * cos), -1)

        x, width, new_keys, new_values = embed[token], [embed.shape[1]], [], []
        for i in range(layers):
            h = F.rms_norm(x, width, gains[i, 0], 1e-6)
            q = rotary(F.linear(h, wq[i].flatten(0, 2)).view(batch, groups, -1, e)) * e**-0.5
            k, v = F.linear(h, wkv[i].flatten(0, 2)).view(batch, 2, groups, e).unbind(1)
            k = rotary(k)
            p = torch.cat((q @ keys[i].mT, q @ k[..., None]), 3).softmax(3)
            x = x + F.linear((p[..., :n] @ values[i] + p[..., n:] * v[:, :, None]).flatten(1), wo[i])
            gate, up = F.linear(F.rms_norm(x, width, gains[i, 1], 1e-6), gate_up[i]).chunk(2, 1)
            x = x + F.linear(F.silu(gate) * up, down[i])
            new_keys.append(k)
            new_values.append(v)
        logits = F.linear(F.rms_norm(x, width, last_gain, 1e-6), embed)
        return logits, torch.stack(new_keys), torch.stack(new_values)

    return jit(run)


def dp_sgd(jit: Jit) -> Function:
    def loss(p: Tensors, image: Tensor, label: Tensor) -> Tensor:
        c1, c2, w1, w2 = p
        a = F.avg_pool2d(F.conv2d(image[None], c1, stride=2, padding=3).tanh(), 2, 1)
        b = F.avg_pool2d(F.conv2d(a, c2, stride=2).tanh(), 2, 1)
        return F.cross_entropy((b.flatten(1) @ w1).tanh() @ w2, label[None])

    def run(*args: Tensor) -> Tensors:
        each = vmap(grad(loss), (None, 0, 0))(args[:4], *args[4:])
        length = torch.stack([g.flatten(1).norm(dim=1) for g in each]).square().sum(0).sqrt()
        scale = (1 / (length + 1e-6)).clamp(max=1) / len(length)
        return tuple(torch.tensordot(scale, g, 1) for g in each)

    return jit(run)
