"""The workloads as a PyTorch user writes them. `jit` is torch.compile or nothing."""

from collections.abc import Callable
from itertools import combinations

import torch
import torch.nn.functional as F
from in_torch import Function, Jit, with_gradients
from torch import Tensor
from torch.utils.checkpoint import checkpoint

NOT_COMPILED = {"soil_columns", "optical_fibre", "power_flow"}


def armijo_descent(jit: Jit) -> Function:
    def logistic(w: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return -F.logsigmoid(y * (x @ w[..., None])[..., 0]).mean(-1)

    def objective(w: Tensor, penalty: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return logistic(w, x, y) + 0.5 * (penalty * w**2).sum(-1)

    def gradient(w: Tensor, penalty: Tensor, x: Tensor, y: Tensor) -> Tensor:
        weight = -y * torch.sigmoid(-y * (x @ w[..., None])[..., 0]) / y.shape[1]
        return (weight[:, None] @ x)[:, 0] + penalty * w

    f, df = jit(objective), jit(gradient)

    def loss(log_penalty: Tensor, x: Tensor, y: Tensor, x_held: Tensor, y_held: Tensor) -> Tensor:
        penalty, w = log_penalty.exp(), torch.zeros_like(x[:, 0])
        for _ in range(10):
            g = df(w, penalty, x, y)
            with torch.no_grad():
                value, slope, step = f(w, penalty, x, y), (g * g).sum(-1), x.new_full((len(x),), 8.0)
                while (long := f(w - step[:, None] * g, penalty, x, y) > value - 0.3 * step * slope).any():
                    step = torch.where(long, step / 2, step)
            w = w - step[:, None] * g
        return logistic(w, x_held, y_held).mean()

    return with_gradients(loss, 1)


def sphere_tracing(jit: Jit) -> Function:
    def march(t: Tensor, a: Tensor, b: Tensor, radius: Tensor, rays: Tensor) -> Tensor:
        offset, axis = (t[:, None] * rays)[:, None] - a, b - a
        along = ((offset * axis).sum(-1) / axis.square().sum(-1)).clamp(0, 1)
        distance = ((offset - along[..., None] * axis).norm(dim=-1) - radius).min(-1).values
        return torch.where((distance < 1e-3) | (t > 8), t, t + distance)

    step = jit(march)

    def loss(a: Tensor, b: Tensor, radius: Tensor, rays: Tensor, target: Tensor) -> Tensor:
        t = torch.zeros_like(target)
        for _ in range(32):
            t = step(t, a, b, radius, rays)
        return (t.clamp(max=8) - target).square().mean()

    return with_gradients(loss, 3)


def soil_columns(jit: Jit) -> Function:
    def loss(log_k: Tensor, surface: Tensor, measured: Tensor) -> Tensor:
        k, n = log_k.exp().T.contiguous().unbind(), measured.shape[1]
        d, m = [1 + k[0] + k[1]], []
        for i in range(1, n):
            m.append(k[i] / d[-1])
            d.append(1 + k[i] + k[i + 1] - m[-1] * k[i])
        u = [torch.zeros_like(k[0])] * n
        for heat in surface.T:
            u[0] = torch.addcmul(u[0], k[0], heat)
            for i in range(1, n):
                u[i] = torch.addcmul(u[i], m[i - 1], u[i - 1])
            u[-1] = u[-1] / d[-1]
            for i in reversed(range(n - 1)):
                u[i] = torch.addcmul(u[i], k[i + 1], u[i + 1]) / d[i]
        return (torch.stack(u, 1) - measured).square().sum()

    return with_gradients(jit(loss), 1)


def cluster_hessians(jit: Jit) -> Function:
    def energy(x: Tensor) -> Tensor:
        first, second = torch.triu_indices(len(x), len(x), 1)
        i, j, k = torch.tensor(list(combinations(range(len(x)), 3))).T
        squared = (x[:, None] - x).square().sum(-1)
        s, a, b, c = squared[first, second], squared[i, j], squared[j, k], squared[i, k]
        product = a * b * c
        triples = 0.073 * (1 + 0.375 * (a + b - c) * (a + c - b) * (b + c - a) / product) / product**1.5
        total: Tensor = 4 * (s**-6 - s**-3).sum() + triples.sum()
        return total

    return jit(lambda x: (torch.vmap(torch.func.hessian(energy))(x),))


def fput_chain(jit: Jit) -> Function:
    def leapfrog(q: Tensor, p: Tensor, k: Tensor, alpha: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
        stretch = q.roll(-1) - q
        tension = k * stretch + alpha * stretch**2 + beta * stretch**3
        p = p + 0.05 * (tension - tension.roll(1))
        return q + 0.05 * p, p

    step = jit(leapfrog)

    def stage(q: Tensor, p: Tensor, *springs: Tensor) -> tuple[Tensor, Tensor]:
        for _ in range(30):
            q, p = step(q, p, *springs)
        return q, p

    def loss(k: Tensor, alpha: Tensor, beta: Tensor, q: Tensor, p: Tensor, target: Tensor) -> Tensor:
        for _ in range(30):
            q, p = checkpoint(stage, q, p, k, alpha, beta, use_reentrant=False)
        return (q - target).square().mean()

    return with_gradients(loss, 3)


def disease_stages(jit: Jit) -> Function:
    def loss(log_rates: Tensor, logits: Tensor, gaps: Tensor, results: Tensor) -> Tensor:
        eye = torch.eye(len(logits), dtype=logits.dtype)
        rates = log_rates.exp() * (1 - eye)
        moves = torch.linalg.matrix_exp((rates - torch.diag(rates.sum(1))) * gaps[..., None, None])
        seen = torch.where(results[..., None] >= 0, logits.softmax(-1).T[results.clamp(min=0)], 1)
        belief, total = eye[0].expand(len(gaps), -1), gaps.new_zeros(())
        for move, likelihood in zip(moves.unbind(1), seen.unbind(1)):
            joint = (belief[:, None] @ move)[:, 0] * likelihood
            evidence = joint.sum(1, keepdim=True)
            belief, total = joint / evidence, total - evidence.log().mean()
        return total

    return with_gradients(jit(loss), 2)


def kabsch(jit: Jit) -> Function:
    def loss(x: Tensor, y: Tensor) -> Tensor:
        p, q = x - x.mean(1, keepdim=True), y - y.mean(1, keepdim=True)
        u, _, vh = torch.linalg.svd(p.mT @ q)
        handedness = torch.linalg.det((u @ vh).detach()).sign()
        u = torch.cat([u[..., :2], u[..., 2:] * handedness[:, None, None]], -1)
        distance: Tensor = (p @ (u @ vh) - q).square().sum(-1).mean(-1).sqrt()
        return distance.mean()

    return with_gradients(jit(loss), 1)


def variable_projection(jit: Jit) -> Function:
    def loss(centre: Tensor, width: Tensor, t: Tensor, data: Tensor, cov: Tensor, base: Tensor) -> Tensor:
        lower = torch.linalg.cholesky(cov)
        q = torch.linalg.qr(torch.linalg.solve_triangular(lower, base, upper=False)).Q

        def cleaned(m: Tensor) -> Tensor:
            white = torch.linalg.solve_triangular(lower, m, upper=False)
            rest: Tensor = white - q @ (q.T @ white)
            return rest

        a, y = cleaned(1 / (1 + ((t[:, None] - centre) / width) ** 2)), cleaned(data)
        return F.mse_loss(a @ torch.linalg.lstsq(a, y).solution, y)

    return with_gradients(jit(loss), 2)


def tight_binding(jit: Jit) -> Function:
    def loss(onsite: Tensor, x: Tensor, target: Tensor) -> Tensor:
        hopping = -torch.exp(1 - torch.cdist(x, x, compute_mode="donot_use_mm_for_euclid_dist"))
        energy, orbitals = torch.linalg.eigh(hopping.diagonal_scatter(onsite))
        return F.mse_loss(2 * orbitals**2 @ torch.sigmoid(-energy / 0.1), target, reduction="sum")

    return with_gradients(jit(loss), 2)


def optical_fibre(jit: Jit) -> Function:
    def loss(amplitude: Tensor, phase: Tensor, target: Tensor) -> Tensor:
        omega = 2 * torch.pi * torch.fft.fftfreq(phase.shape[1], 0.05, dtype=phase.dtype)
        dispersion = torch.exp(0.02j * (-0.5 * omega**2 + 0.01 * omega**3))
        a = torch.polar(amplitude, phase)
        for _ in range(25):
            a = torch.fft.ifft(dispersion * torch.fft.fft(a))
            a = a * torch.exp(0.02j * (a.real**2 + a.imag**2))
        return (a.abs() ** 2 - target).square().mean()

    return with_gradients(jit(loss), 2)


def flood_risk(jit: Jit) -> Function:
    def risk(latent: Tensor, recession: Tensor, record: Tensor) -> Tensor:
        levels, last = record.sort().values, record.shape[1] - 1
        position = torch.special.ndtr(latent) * last
        left = position.long().clamp(max=last - 1)
        flow = torch.lerp(levels.gather(1, left), levels.gather(1, left + 1), position - left)
        decay, shift = recession[:, None], 1
        while shift < latent.shape[1]:
            flow = flow + decay * F.pad(flow[:, :-shift], (shift, 0))
            decay, shift = decay * decay, 2 * shift
        return flow.topk(20).values.mean(1).sum()

    return with_gradients(jit(risk), 3)


DORMAND_PRINCE = [
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
]
DORMAND_PRINCE_ERROR = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]


def drug_kinetics(jit: Jit) -> Function:
    """PyTorch has no ODE solver, so this is Dormand and Prince's method with one step size for the batch."""

    def rates(y: Tensor, k: tuple[Tensor, ...]) -> Tensor:
        gut, blood, tissue = y.unbind()
        absorbed, exchanged = k[0] * gut, k[1] * blood - k[2] * tissue
        return torch.stack([-absorbed, absorbed - exchanged - k[3] * blood / (k[4] + blood), exchanged])

    def attempt(y: Tensor, slope: Tensor, h: Tensor, k: tuple[Tensor, ...]) -> tuple[Tensor, Tensor, Tensor]:
        slopes = [slope]
        for row in DORMAND_PRINCE:
            end = y + h * sum(c * s for c, s in zip(row, slopes) if c)
            slopes.append(rates(end, k))
        error = h * sum(c * s.detach() for c, s in zip(DORMAND_PRINCE_ERROR, slopes) if c)
        scale = 1e-6 + 1e-5 * torch.maximum(y.abs(), end.abs()).detach()
        return end, slopes[-1], (error / scale).square().mean(0).max().sqrt()

    step = jit(attempt)

    def loss(log_k: Tensor, dose: Tensor, times: Tensor, measured: Tensor) -> Tensor:
        k, y = log_k.exp().T.contiguous().unbind(), F.pad(dose[None], (0, 0, 0, 2))
        slope, blood, h = rates(y, k), [y[1]], 0.05
        for left in times.diff().tolist():
            while left > 0:
                taken = min(h, left)
                end, end_slope, error = step(y, slope, torch.tensor(taken), k)
                if error <= 1:
                    y, slope, left = end, end_slope, left - taken
                h = taken * min(10, max(0.2, 0.9 * max(float(error), 1e-10) ** -0.2))
            blood.append(y[1])
        return (torch.stack(blood, 1) - measured).square().sum(1).mean()

    return with_gradients(loss, 1)


def newton(f: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The last step is recorded, which gives the implicit gradient."""
    while True:
        with torch.no_grad():
            slopes = torch.func.jacfwd(f)(x).reshape(x.numel(), -1)
        step = torch.linalg.solve(slopes, f(x).flatten()).view_as(x)
        if step.abs().max() < 1e-12:
            root: Tensor = x - step
            return root
        x = x - step.detach()


def power_flow(jit: Jit) -> Function:
    def cost(load: Tensor, g: Tensor, b: Tensor) -> Tensor:
        y = torch.complex(g, b)

        def power(x: Tensor) -> Tensor:
            v = torch.cat([y.new_ones(1), x[0] * torch.exp(1j * x[1])])
            return torch.view_as_real(v * (y @ v).conj()).T

        flat = torch.stack([torch.ones_like(load[0]), torch.zeros_like(load[0])])
        x = newton(lambda x: power(x)[:, 1:] + load, flat)
        return power(x)[0].sum() + (x[0] - 1).square().sum()

    return with_gradients(jit(cost), 1)


def brusselator(jit: Jit) -> Function:
    """PyTorch cannot colour a pattern, so these are the known colours, for a side divisible by 5."""

    def laplacian(u: Tensor) -> Tensor:
        return u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1) - 4 * u

    def rates(y: Tensor) -> Tensor:
        u, v = y.unbind()
        du = 1 + u**2 * v - 4.4 * u + 10 * laplacian(u)
        return torch.stack([du, 3.4 * u - u**2 * v + 10 * laplacian(v)]).flatten()

    def run(state: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, ...]:
        i = torch.arange(state.shape[1])
        colours = (i[:, None] + 2 * i) % 5 + 5 * torch.arange(2)[:, None, None]
        seeds = (colours == torch.arange(10)[:, None, None, None]).to(state.dtype)
        passes = torch.vmap(lambda seed: torch.func.jvp(rates, (state,), (seed,))[1])(seeds)
        return (passes[colours.flatten()[columns], rows],)

    return jit(run)
