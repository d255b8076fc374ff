"""The workloads as a PyTorch user writes them. `jit` is torch.compile or nothing."""

import torch
import torch.nn.functional as F
from in_torch import Function, Jit, with_gradients
from torch import Tensor

NOT_COMPILED: set[str] = set()


def chamfer(jit: Jit) -> Function:
    def loss(x: Tensor, y: Tensor) -> Tensor:
        with torch.no_grad():
            d = torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")
            to_y, to_x = d.min(2)[1], d.min(1)[1]
        one_way = (x - y.take_along_dim(to_y[..., None], 1)).square().sum(2).mean()
        return one_way + (y - x.take_along_dim(to_x[..., None], 1)).square().sum(2).mean()

    return with_gradients(jit(loss), 2)


def volume_render(jit: Jit) -> Function:
    def loss(density: Tensor, colour: Tensor, delta: Tensor, target: Tensor) -> Tensor:
        depth = F.softplus(density) * delta
        w = (1 - (-depth).exp()) * (depth - depth.cumsum(1)).exp()
        rgb = (w[..., None] * colour.sigmoid()).sum(1) + (1 - w.sum(1, keepdim=True))
        mid = delta.cumsum(1) - delta / 2
        distortion = 2 * w * (mid * w.cumsum(1) - (w * mid).cumsum(1)) + w * w * delta / 3
        return F.mse_loss(rgb, target) + 0.01 * distortion.sum() / len(w)

    return with_gradients(jit(loss), 2)


def hash_grid(jit: Jit) -> Function:
    def loss(tables: Tensor, head: Tensor, x: Tensor, resolution: Tensor, y: Tensor) -> Tensor:
        levels, size, width = tables.shape
        p = x.T[:, :, None] * resolution
        cell, frac = p.long(), p.frac()
        share = (1 - frac, frac)
        slots, weights = [], []
        for a, b, c in [(k >> 2, k >> 1 & 1, k & 1) for k in range(8)]:
            slot = ((cell[0] + a) ^ (cell[1] + b) * 2654435761 ^ (cell[2] + c) * 805459861) % size
            slots.append(slot + size * torch.arange(levels))
            weights.append(share[a][0] * share[b][1] * share[c][2])
        corners = (
            tables.flatten(0, 1).index_select(0, torch.stack(slots).flatten()).view(8, len(x), levels, width)
        )
        features = (torch.stack(weights)[..., None] * corners).sum(0)
        return F.mse_loss(features.flatten(1) @ head.flatten(), y)

    return with_gradients(jit(loss), 2)


def ssim(jit: Jit) -> Function:
    def loss(x: Tensor, y: Tensor) -> Tensor:
        c, g = x.shape[1], (-(torch.arange(11.0) - 5).square() / 4.5).softmax(0)

        def blur(v: Tensor) -> Tensor:
            return F.conv2d(
                F.conv2d(v, g.expand(c, 1, 1, 11), groups=c), g[:, None].expand(c, 1, 11, 1), groups=c
            )

        mx, my = blur(x), blur(y)
        vx, vy, cov = blur(x * x) - mx * mx, blur(y * y) - my * my, blur(x * y) - mx * my
        similarity = (2 * mx * my + 1e-4) * (2 * cov + 9e-4) / ((mx * mx + my * my + 1e-4) * (vx + vy + 9e-4))
        return 0.8 * F.l1_loss(x, y) + 0.2 * (1 - similarity.mean())

    return with_gradients(jit(loss), 1)


def deformable_conv(jit: Jit) -> Function:
    from torchvision.ops import deform_conv2d

    return with_gradients(
        jit(lambda x, offset, mask, w: deform_conv2d(x, offset, w, padding=1, mask=mask).square().mean()), 4
    )


def cost_volume(jit: Jit) -> Function:
    def loss(a: Tensor, b: Tensor, truth: Tensor) -> Tensor:
        (_, c, h, w), padded, k = a.shape, F.pad(b, (3, 3, 3, 3)), torch.arange(49)[:, None, None]
        volume = torch.stack(
            [(a * padded[:, :, i : i + h, j : j + w]).sum(1) for i in range(7) for j in range(7)], 1
        )
        p = (volume / c**0.5).softmax(1)
        dy, dx = (p * (k // 7 - 3)).sum(1), (p * (k % 7 - 3)).sum(1)
        return ((dy - truth[:, 0]).square() + (dx - truth[:, 1]).square() + 1e-3).sqrt().mean()

    return with_gradients(jit(loss), 2)


def splatting(jit: Jit) -> Function:
    def loss(
        centre: Tensor, log_scale: Tensor, angle: Tensor, opacity: Tensor, colour: Tensor, target: Tensor
    ) -> Tensor:
        (h, w, _), c, s, inverse = target.shape, angle.cos(), angle.sin(), (-log_scale).exp()
        dx, dy = (
            (torch.arange(w) / w)[:, None] - centre[:, 0],
            (torch.arange(h) / h)[:, None, None] - centre[:, 1],
        )
        u, v = (c * dx + s * dy) * inverse[:, 0], (c * dy - s * dx) * inverse[:, 1]
        alpha = opacity.sigmoid() * (-0.5 * (u * u + v * v).clamp(max=40)).exp()
        clear = F.pad((1 - alpha[..., :-1]).cumprod(2), (1, 0), value=1)
        return F.mse_loss((clear * alpha) @ colour, target)

    return with_gradients(jit(loss), 5)


def matching_cost(jit: Jit) -> Function:
    from torchvision.ops import generalized_box_iou

    def cost(logits: Tensor, boxes: Tensor, labels: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
        return (
            5 * torch.cdist(boxes, targets, p=1)
            - logits.softmax(1)[:, labels]
            - 2 * generalized_box_iou(boxes, targets),
        )

    return jit(cost)


def neighbour_attention(jit: Jit) -> Function:
    def loss(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        a, h, w, d = q.shape
        i, j, tap = torch.arange(h)[:, None, None], torch.arange(w)[:, None], torch.arange(25)
        rows, columns = (i - 2).clamp(0, h - 5) + tap // 5, (j - 2).clamp(0, w - 5) + tap % 5
        k, v = (
            x.flatten(1, 2).index_select(1, (rows * w + columns).flatten()).view(a, h, w, 25, d)
            for x in (k, v)
        )
        p = ((q[..., None, :] @ k.mT)[..., 0, :] / d**0.5 + bias[:, rows - i + 4, columns - j + 4]).softmax(3)
        return (p[..., None, :] @ v).square().mean()

    return with_gradients(jit(loss), 4)


def kpconv(jit: Jit) -> Function:
    def loss(features: Tensor, w: Tensor, x: Tensor, kernel: Tensor, near: Tensor) -> Tensor:
        distance = torch.cdist((x[near] - x[:, None]).view(-1, 3), kernel).unflatten(0, near.shape)
        gathered = (1 - distance / 0.8).relu().mT @ F.embedding(near, features)
        return F.silu(gathered.flatten(1) @ w.flatten(0, 1)).square().mean()

    return with_gradients(jit(loss), 2)


def bilateral(jit: Jit) -> Function:
    def loss(image: Tensor, sigma: Tensor, clean: Tensor) -> Tensor:
        (_, h, width), padded, total, weights = image.shape, F.pad(image, (2, 2, 2, 2), "replicate"), 0, 0
        space, colour = -0.5 / sigma.square()
        for r in range(5):
            for s in range(5):
                other = padded[:, r : r + h, s : s + width]
                w = (((r - 2) ** 2 + (s - 2) ** 2) * space + (other - image).square().sum(0) * colour).exp()
                total, weights = total + w * other, weights + w
        return F.mse_loss(total / weights, clean)

    return with_gradients(jit(loss), 2)


def skinning(jit: Jit) -> Function:
    def loss(pose: Tensor, joints: Tensor, weights: Tensor, rest: Tensor, scan: Tensor) -> Tensor:
        angle = pose.norm(dim=2, keepdim=True)
        (x, y, z), zero, angle = (pose / angle).unbind(2), pose.new_zeros(pose.shape[:2]), angle[..., None]
        k = torch.stack((zero, -z, y, z, zero, -x, -y, x, zero), 2).unflatten(2, (3, 3))
        rotation = list((torch.eye(3) + angle.sin() * k + (1 - angle.cos()) * (k @ k)).unbind(1))
        position = [joints[0].expand(len(pose), 3)]
        for j in range(1, len(joints)):
            parent = max(j - 3, 0)
            position.append(position[parent] + rotation[parent] @ (joints[j] - joints[parent]))
            rotation[j] = rotation[parent] @ rotation[j]
        rotation = torch.stack(rotation, 1)
        affine = torch.cat((rotation, torch.stack(position, 1)[..., None] - rotation @ joints[..., None]), 3)
        blended = torch.einsum("bjrc,vj->brcv", affine, weights)
        return F.mse_loss((blended * F.pad(rest, (0, 1), value=1).T.contiguous()).sum(2).mT, scan)

    return with_gradients(jit(loss), 2)


def tv_denoise(jit: Jit) -> Function:
    @jit
    def step(x: Tensor, ahead: Tensor, py: Tensor, px: Tensor, noisy: Tensor) -> tuple[Tensor, ...]:
        py, px = (
            py.add(F.pad(ahead.diff(dim=0), (0, 0, 0, 1)), alpha=0.35),
            px.add(F.pad(ahead.diff(dim=1), (0, 1)), alpha=0.35),
        )
        excess = ((px * px + py * py).sqrt() / 0.2).clamp(min=1)
        py, px = py / excess, px / excess
        after = (x + 0.35 * (py - py.roll(1, 0) + px - px.roll(1, 1) + noisy)) / 1.35
        return after, 2 * after - x, py, px

    def run(noisy: Tensor) -> tuple[Tensor, ...]:
        state = noisy.clone(), noisy.clone(), torch.zeros_like(noisy), torch.zeros_like(noisy)
        for _ in range(40):
            state = step(*state, noisy)
        return state[:1]

    return run


def radon(jit: Jit) -> Function:
    def misfit(image: Tensor, angle: Tensor, sinogram: Tensor) -> Tensor:
        n, c, s = len(image), angle.cos()[:, None, None], angle.sin()[:, None, None]
        u = (2 * torch.arange(n) + 1) / n - 1
        grid = torch.stack((c * u[:, None] - s * u, s * u[:, None] + c * u), 3)
        return F.mse_loss(
            F.grid_sample(image.expand(len(angle), 1, n, n), grid, align_corners=False)[:, 0].mean(2),
            sinogram,
        )

    return with_gradients(jit(misfit), 1)
