import ctypes
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

import tdl
import tdl.torch


def holds(new: Any, old: Any) -> bool:
    """Whether a description has all that an older one had. It may have more keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return bool(new == old)


describe = ctypes.CDLL("./libmodel.so").model_tdl_describe
describe.restype = ctypes.c_char_p
print(holds(json.loads(describe()), json.loads(Path("description.json").read_text())))

x = np.arange(6, dtype=np.float32).reshape(3, 2)
for library in tdl.load("./libmodel.so"), tdl.compile("model.tdl", target={"kind": "llvm"}, sizes={"B": 3}):
    p = library.step.convert("p", {"weight": np.array([1.0, -1.0]), "bias": 0.5})
    loss, _ = library["step"](p, x, [1, 0, -1], rate=0.25, out=(None, p))
    print(float(loss), p["weight"].tolist(), float(p["bias"]))
try:
    library.step(p, x.T, [1, 0, -1], 0.25)
except tdl.ArgumentError as error:
    print([isinstance(error, kind) for kind in (tdl.Error, TypeError, ValueError)])

cube = tdl.torch.operator("def cube(x: T[N]) -> T { sum(x * x * x) }", "cube")
point = torch.tensor([1.0, 2.0], requires_grad=True)
print(torch.autograd.grad(cube(point), point)[0].tolist())
