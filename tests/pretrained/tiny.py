"""The random weights and the inputs of the tiny models, which are the same on every machine."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

RECORD = Path(__file__).with_name("record.npz")
VOCABULARY, POSITIONS, LAYERS, HEADS, CHANNELS, CLASSES, SIDE = 70, 40, 2, 2, 8, 6, 45
PROMPT, NEW_TOKENS = [3, 14, 15, 9, 26], 20
RATE = 1e-3


def random(name: str) -> Any:
    """Unlike a Generator's, a RandomState's numbers never change with NumPy's version."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def weight(name: str, shape: list[int]) -> Any:
    if len(shape) > 1:
        terms = min(shape) if len(shape) == 2 else np.prod(shape[1:])
        return (random(name).randn(*shape) * np.sqrt(2 / terms)).astype(np.float32)
    is_scale = name.endswith(("weight", "gamma", "running_var"))
    return np.asarray(random(name).uniform(-0.3, 0.3, shape) + is_scale, np.float32)


def weights(shapes: str) -> dict[str, Any]:
    return {name: weight(name, shape) for name, shape in json.loads(shapes).items()}


def tokens(*shape: int) -> Any:
    return random("tokens").randint(VOCABULARY, size=shape, dtype=np.int64)


def sentences(lengths: list[int]) -> tuple[Any, Any, Any]:
    """Tokens, segments and mask."""
    places, ends = np.arange(max(lengths)), np.array(lengths)[:, None]
    return tokens(len(lengths), max(lengths)), (places > ends // 2).astype(np.int64), places < ends


def images(count: int) -> Any:
    return random("images").randn(count, 3, SIDE, SIDE).astype(np.float32)


BATCHES = tokens(5, 2, 12)
SENTENCES = {"one": sentences([1]), "padded": sentences([19, 4, 11])}
PICTURE = random("picture").randint(256, size=(60, 83, 3), dtype=np.uint8)
