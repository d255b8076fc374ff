"""Times each function of `gradient_costs.tdl` with its gradient, as a multiple of its value alone."""

import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tdl

N = 10_000
RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> Any:
    return RANDOM.random(shape)


def integers(*shape: int) -> Any:
    return RANDOM.integers(N, size=shape)


CASES = {
    "gather": [floats(N), integers(N)],
    "embedding": [floats(N, 8), integers(N)],
    "row_updates": [floats(N, 4), floats(4)],
    "dynamic_programme": [floats(300), floats(300)],
    "cholesky": [floats(200, 200)],
    "ragged_sum": [floats(N + 7), integers(N)],
    "while_loop": [floats(N)],
    "rare_whole_replacement": [floats(N)],
    "updates_through_a_reshape": [floats(N, 2)],
    "scatter_in_a_loop": [floats(N), integers(N, 3)],
}


def seconds(name: str, arguments: list[Any]) -> list[float]:
    """Of the value, and of the value with its gradient by every float argument."""
    types = [f"{'f' if each.dtype.kind == 'f' else 'i'}64{list(each.shape)}" for each in arguments]
    parameters = ", ".join(f"a{k}: {each}" for k, each in enumerate(types))
    names = ", ".join(f"a{k}" for k in range(len(arguments)))
    positions = "".join(f"{k}, " for k, each in enumerate(types) if each.startswith("f"))
    library = tdl.compile(
        Path(__file__).with_suffix(".tdl").read_text()
        + f"export def alone({parameters}) {{ {name}({names}) }}\n"
        + f"export def both({parameters}) {{ value_and_grad({name}, wrt=({positions}))({names}) }}\n",
        target="llvm -threads=1",
    )
    calls = [partial(function, *arguments) for function in (library.alone, library.both)]
    rounds = [[timeit.timeit(call, number=20) / 20 for call in calls] for _ in range(20)]
    return [min(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    for case, inputs in CASES.items():
        alone, both = seconds(case, inputs)
        print(f"{case:28}{alone * 1e6:9.1f} µs{both * 1e6:9.1f} µs{both / alone:7.1f}")
