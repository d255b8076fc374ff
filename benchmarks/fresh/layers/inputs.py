"""Each workload's sizes and arguments."""

import numpy as np
from inputs import Array, Arrays, Workloads, f32, rng, weight

from fresh.tensors import uniform


def rollouts(logits: Array) -> Arrays:
    """Adds tokens, and their log-probabilities under two nearby policies, clear of the clipping bounds."""
    tokens, scaled = rng.integers(0, logits.shape[-1], logits.shape[:-1]), logits / 0.8
    logp = np.take_along_axis(scaled, tokens[..., None], -1)[..., 0] - np.log(np.exp(scaled).sum(-1))
    shift = rng.choice([-0.3, -0.1, -0.03, 0.03, 0.1, 0.3], tokens.shape).astype("float32")
    return [logits, tokens, logp + shift, logp + f32(*tokens.shape, scale=0.2)]


def discounts(*shape: int) -> Array:
    return np.where(rng.random(shape) < 0.02, 0, 0.99).astype("float32")


def rounded(x: Array, parts: int) -> Array:
    """Products of these are exact, so every contestant is on the same side of a kink."""
    return (np.round(x * parts) / parts).astype("float32")


def edges(nodes: int, count: int) -> Arrays:
    """A loop at each node, then edges in no order, with uneven degrees."""
    loops, rest = np.arange(nodes), count - nodes
    return [
        np.r_[loops, rng.integers(0, nodes, rest)],
        np.r_[loops, (nodes * rng.random(rest) ** 2).astype("int64")],
    ]


def near_codes(count: int, stages: int, codes: int, features: int) -> Arrays:
    """Vectors whose nearest code is clear at each stage, and the codebooks."""
    books = np.stack([f32(codes, features, scale=0.6**q) for q in range(stages)])
    chosen = books[np.arange(stages), rng.integers(0, codes, (count, stages))]
    return [chosen.sum(1) + f32(count, features, scale=0.6**stages), books]


def gain_and_bias(size: int) -> Array:
    return np.stack([1 + f32(size, scale=0.1), f32(size, scale=0.1)])


WORKLOADS: Workloads = {
    "latent_decode": (
        dict(B=8, D=1024, H=16, K=64, R=16, C=256, N=2048),
        lambda B, D, H, K, R, C, N: [
            f32(B, D),
            f32(H, K + 2 * R, D, scale=D**-0.5),
            f32(H, K, C, scale=C**-0.5),
            f32(H, C, K, scale=C**-0.5),
            weight(H * K, D),
            f32(B, N, C),
            f32(B, N, 2 * R),
            rng.integers(N // 2, N + 1, B),
        ],
    ),
    "grpo": (
        dict(P=2, G=4, L=16, V=16000),
        lambda P, G, L, V: [*rollouts(f32(P, G, L, V)), f32(P, G), rng.integers(L // 2, L + 1, (P, G))],
    ),
    "vtrace": (
        dict(L=100, B=256, A=18),
        lambda L, B, A: [
            f32(L, B, A, scale=0.5),
            f32(L + 1, B),
            f32(L, B, A, scale=0.5),
            rng.integers(0, A, (L, B)),
            f32(L, B),
            discounts(L, B),
        ],
    ),
    "c51": (
        dict(B=2048, A=18, Z=51),
        lambda B, A, Z: [f32(B, A, Z), f32(B, A, Z), rng.integers(0, A, (B,)), f32(B), discounts(B)],
    ),
    "gatv2": (
        dict(V=4000, D=64, H=4, C=16, E=32000),
        lambda V, D, H, C, E: [
            rounded(f32(V, D), 16),
            rounded(weight(D, H * C), 64),
            rounded(weight(D, H * C), 64),
            rounded(f32(H * C, scale=0.1), 64) + 2**-11,
            f32(H, C, scale=C**-0.5),
            *edges(V, E),
        ],
    ),
    "xdeepfm": (
        dict(B=64, F=26, D=16, H=64),
        lambda B, F, D, H: [
            f32(B, F, D, scale=0.7),
            f32(H, F, F, scale=1 / F),
            f32(H, H, F, scale=(H * F) ** -0.5),
            f32(2 * H, scale=0.04),
            np.round(uniform(0, 1, B)),
        ],
    ),
    "triangle_update": (
        dict(N=64, C=64, H=64),
        lambda N, C, H: [
            f32(N, N, C),
            f32(4 * H, C, scale=C**-0.5),
            weight(C, C),
            f32(C, H, scale=H**-0.5),
            gain_and_bias(C),
            gain_and_bias(H),
            (np.arange(N) < 0.9 * N).astype("float32"),
        ],
    ),
    "convex_upsample": (
        dict(B=2, H=46, W=62),
        lambda B, H, W: [f32(B, 2, H, W), f32(B, 576, H, W), f32(B, 2, 8 * H, 8 * W, scale=4)],
    ),
    "residual_vq": (
        dict(N=600, D=128, Q=8, K=1024),
        lambda N, D, Q, K: [*near_codes(N, Q, K, D), f32(N, D)],
    ),
    "maxsim": (
        dict(B=16, M=32, D=128, N=180),
        lambda B, M, D, N: [f32(B, M, D), f32(B, N, D), rng.integers(N // 2, N + 1, B)],
    ),
}
