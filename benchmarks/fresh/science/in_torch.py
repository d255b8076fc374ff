"""The workloads as a PyTorch user writes them. `jit` is torch.compile or nothing."""

import math

import torch
import torch.nn.functional as F
from in_torch import Function, Jit, with_gradients
from torch import Tensor

# torch.compile takes no complex numbers, nor loops that follow data. Of other long loops it gets one step.
# It fails on `inverse_dynamics` with an error of its own.
NOT_COMPILED = {"inverse_dynamics", "phylogeny", "credit_tranche", "thin_film"}


def ewald(jit: Jit) -> Function:
    def energy(r: Tensor, q: Tensor, box: Tensor, modes: Tensor) -> Tensor:
        k = 2 * math.pi * modes / box
        phase, k2 = k @ r.T, k.square().sum(1)
        structure = (phase.cos() @ q).square() + (phase.sin() @ q).square()
        return 4 * math.pi / box.prod() * ((-k2 / (4 * 0.3**2)).exp() / k2 * structure).sum()

    return with_gradients(jit(energy), 2)


def material_point(jit: Jit) -> Function:
    cells, dt, stiffness = 64, 0.1, 2.0
    around, gravity = torch.cartesian_prod(torch.arange(3), torch.arange(3)), torch.tensor([0, -0.5])

    def step(x: Tensor, v: Tensor, affine: Tensor, volume: Tensor) -> tuple[Tensor, ...]:
        base = (x.detach() - 0.5).floor()
        f, node = x - base, base.long()[:, None] + around
        w = torch.stack([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2], 1)
        weight, offset = (w[:, :, None, 0] * w[:, None, :, 1]).reshape(-1, 9, 1), around - f[:, None]
        ids = (node[..., 0] * cells + node[..., 1]).flatten()
        stressed = affine - 4 * dt * stiffness * (volume - 1)[:, None, None] * torch.eye(2)
        sent = torch.cat([weight * (v[:, None] + offset @ stressed.mT), weight], 2)
        grid = x.new_zeros(cells**2, 3).scatter_add(0, ids[:, None].expand(-1, 3), sent.flatten(0, 1))
        velocity = grid[:, :2] / (grid[:, 2:] + 1e-3) + dt * gravity
        part = weight * velocity.gather(0, ids[:, None].expand(-1, 2)).view(-1, 9, 2)
        v, affine = part.sum(1), 4 * part.mT @ offset
        return x + dt * v, v, affine, volume * (1 + dt * (affine[:, 0, 0] + affine[:, 1, 1]))

    advance = jit(step)

    def loss(x: Tensor, v: Tensor, target: Tensor) -> Tensor:
        affine, volume = x.new_zeros(len(x), 2, 2), x.new_ones(len(x))
        for _ in range(4):
            x, v, affine, volume = advance(x, v, affine, volume)
        return F.mse_loss(x, target)

    return with_gradients(loss, 2)


def shallow_water(jit: Jit) -> Function:
    g, dt = 9.81, 0.04

    def outflow(h: Tensor, m: Tensor, n: Tensor, axis: int) -> tuple[Tensor, ...]:
        u = m / h
        speed = u.abs() + (g * h).sqrt()
        fastest = torch.maximum(speed, speed.roll(-1, axis))

        def net(q: Tensor, flux: Tensor) -> Tensor:
            face = 0.5 * (flux + flux.roll(-1, axis) - fastest * (q.roll(-1, axis) - q))
            return face - face.roll(1, axis)

        return net(h, m), net(m, m * u + 0.5 * g * h**2), net(n, n * u)

    def step(h: Tensor, hu: Tensor, hv: Tensor, slope_x: Tensor, slope_y: Tensor) -> tuple[Tensor, ...]:
        (h_x, hu_x, hv_x), (h_y, hv_y, hu_y) = outflow(h, hu, hv, 1), outflow(h, hv, hu, 0)
        return (
            h - dt * (h_x + h_y),
            hu - dt * (hu_x + hu_y + g * h * slope_x),
            hv - dt * (hv_x + hv_y + g * h * slope_y),
        )

    advance = jit(step)

    def misfit(start: Tensor, bed: Tensor, observed: Tensor) -> Tensor:
        slopes = [0.5 * (bed.roll(-1, axis) - bed.roll(1, axis)) for axis in (1, 0)]
        state = start.unbind()
        for _ in range(12):
            state = advance(*state, *slopes)
        return F.mse_loss(state[0] + bed, observed)

    return with_gradients(misfit, 2)


def phylogeny(jit: Jit) -> Function:
    def likelihood(branch: Tensor, frequency: Tensor, rate: Tensor, tips: Tensor, children: Tensor) -> Tensor:
        kept = (-branch[:, None] * rate).exp()[..., None, None]
        transition = (kept * torch.eye(4) + (1 - kept) * frequency).unbind()
        partial = list((tips[:, None] == torch.arange(4)[:, None]).double())
        log_scale = branch.new_zeros(tips.shape[1])
        for a, b in children.tolist():
            joint = (transition[a] @ partial[a]) * (transition[b] @ partial[b])
            scale = joint.detach().amax((0, 1))
            partial.append(joint / scale)
            log_scale += scale.log()
        return ((frequency @ partial[-1]).mean(0).log() + log_scale).sum()

    return with_gradients(likelihood, 3)


def hodgkin_huxley(jit: Jit) -> Function:
    dt = 0.1

    def relax(x: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
        rate = alpha + beta
        return torch.lerp(alpha / rate, x, (-dt * rate).exp())

    def ramp(x: Tensor) -> Tensor:
        return x / -(-x).expm1()

    def step(v: Tensor, m: Tensor, h: Tensor, n: Tensor, current: Tensor, *g: Tensor) -> tuple[Tensor, ...]:
        m = relax(m, ramp((v + 40) / 10), 4 * ((v + 65) / -18).exp())
        h = relax(h, 0.07 * ((v + 65) / -20).exp(), ((v + 35) / 10).sigmoid())
        n = relax(n, 0.1 * ramp((v + 55) / 10), 0.125 * ((v + 65) / -80).exp())
        sodium, potassium = g[0] * m**3 * h, g[1] * n**4
        conductance = sodium + potassium + g[2]
        steady = (current + 50 * sodium - 77 * potassium - 54.4 * g[2]) / conductance
        return torch.lerp(steady, v, (-dt * conductance).exp()), m, h, n

    advance = jit(step)

    def loss(conductances: Tensor, current: Tensor, recorded: Tensor) -> Tensor:
        g, trace = conductances.T.contiguous().unbind(), []
        state = [current.new_full((len(current),), x) for x in (-65, 0.05, 0.6, 0.32)]
        for now in current.T.contiguous():
            state = advance(*state, now, *g)
            trace.append(state[0])
        return F.mse_loss(torch.stack(trace, 1), recorded)

    return with_gradients(loss, 1)


def soft_raster(jit: Jit) -> Function:
    def loss(vertices: Tensor, faces: Tensor, target: Tensor) -> Tensor:
        y, x = ((2 * torch.arange(n) + 1) / n - 1 for n in target.shape)
        ax, ay = (2 * vertices[:, :2] / vertices[:, 2:]).T[:, faces.T, None, None]
        ex, ey, px, py = ax.roll(-1, 0) - ax, ay.roll(-1, 0) - ay, x - ax, y[:, None] - ay
        t = ((px * ex + py * ey) / (ex**2 + ey**2)).clamp(0, 1)
        d = ((px - t * ex).square() + (py - t * ey).square()).amin(0)
        side = ex * py - ey * px
        inside = (side > 0).all(0) | (side < 0).all(0)
        image = 1 - (1 - (torch.where(inside, d, -d) / 0.003).sigmoid()).prod(0)
        return 1 - (image * target).sum() / (image + target - image * target).sum()

    return with_gradients(jit(loss), 1)


def beamforming(jit: Jit) -> Function:
    def image(echo: Tensor, angle: Tensor, element: Tensor, x: Tensor, zs: Tensor) -> tuple[Tensor]:
        z, offset, angle = zs[:, None], x - element[:, None, None], angle[:, None, None, None]
        delay = (z * angle.cos() + x * angle.sin() + (z**2 + offset**2).sqrt()).flatten(2)
        window = torch.where(offset.abs() < z / 2, 0.5 + 0.5 * (2 * math.pi * offset / z).cos(), 0)
        first = delay.floor()
        s = first.clamp(0, echo.shape[2] - 2)
        ids = s.long()
        sample = torch.lerp(echo.gather(2, ids), echo[..., 1:].gather(2, ids), delay - first)
        return ((torch.where(s == first, sample, 0).sum(0).view_as(window) * window).sum(0),)

    return jit(image)


def inverse_dynamics(jit: Jit) -> Function:
    def cross(a: Tensor, b: Tensor) -> Tensor:
        return torch.cross(*torch.broadcast_tensors(a, b), dim=1)

    def turned(v: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x, y, z = v.unbind(1)
        return torch.stack([cos * x - sin * y, sin * x + cos * y, z], 1)

    def loss(*args: Tensor) -> Tensor:
        mass, centre, inertia, frame, offset, q, speed, acceleration, measured = args
        z, cos, sin = torch.tensor([0.0, 0, 1]), q.T.cos(), q.T.sin()
        w = dw = q.new_zeros(len(q), 3)
        a, force, moment = w + 9.81 * z, [], []
        for j in range(len(mass)):
            p, c, spin = offset[j], centre[j], speed[:, j, None] * z
            a = a + cross(dw, p) + cross(w, cross(w, p))
            a, w, dw = (turned(v @ frame[j], cos[j], -sin[j]) for v in (a, w, dw))
            w, dw = w + spin, dw + cross(w, spin) + acceleration[:, j, None] * z
            force.append(mass[j] * (a + cross(dw, c) + cross(w, cross(w, c))))
            moment.append(dw @ inertia[j].T + cross(w, w @ inertia[j].T) + cross(c, force[j]))
        for j in range(len(mass) - 1, 0, -1):
            f, n = (turned(v, cos[j], sin[j]) @ frame[j].T for v in (force[j], moment[j]))
            force[j - 1], moment[j - 1] = force[j - 1] + f, moment[j - 1] + n + cross(offset[j], f)
        return F.mse_loss(torch.stack([n[:, 2] for n in moment], 1), measured)

    return with_gradients(jit(loss), 3)


def thin_film(jit: Jit) -> Function:
    def loss(thickness: Tensor, index: Tensor, wavelength: Tensor, angle: Tensor, wanted: Tensor) -> Tensor:
        normal = (index[:, None] ** 2 - angle.sin() ** 2).sqrt()[..., None]
        r, *fresnel = ((normal[1:] - normal[:-1]) / (normal[1:] + normal[:-1])).cdouble().unbind()
        phase = 4 * math.pi * normal[1:-1] * thickness[:, None, None] / wavelength
        for f, turn in zip(fresnel, torch.complex(phase.cos(), phase.sin()).unbind()):
            below = r * turn
            r = (below + f) / (f * below + 1)
        return (r.real**2 + r.imag**2 - wanted).square().mean()

    return with_gradients(loss, 2)


def credit_tranche(jit: Jit) -> Function:
    def premium(*args: Tensor) -> Tensor:
        threshold, loading, units, notional, discount, factor, weight = args
        x = (threshold[:, None] - loading * factor[:, None]) / (1 - loading**2).sqrt()
        density = torch.eye(len(notional))[0]
        for p, shift in zip(torch.special.ndtr(x)[..., None].unbind(2), units.tolist()):
            density = torch.lerp(density, F.pad(density, (shift, -shift)), p)
        return discount @ (density @ notional) @ weight

    return with_gradients(premium, 2)
