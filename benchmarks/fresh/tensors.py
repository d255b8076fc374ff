"""Seeded random arguments that several subjects use."""

import numpy as np
from inputs import Array, rng


def uniform(low: float, high: float, *shape: int) -> Array:
    return rng.uniform(low, high, shape).astype("float32")


def unit(x: Array) -> Array:
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def others(n: int, k: int) -> Array:
    """For each of n points, k different other ones that are close in memory."""
    return (np.arange(n)[:, None] + 1 + rng.random((n, 4 * k)).argsort(1)[:, :k]) % n


def random_tree(leaves: int) -> Array:
    """The two children of each inner node, made by joining random pairs of subtrees."""
    roots, children = list(range(leaves)), []
    for node in range(leaves, 2 * leaves - 1):
        children.append([roots.pop(int(rng.integers(len(roots)))) for _ in range(2)])
        roots.append(node)
    return np.array(children)
