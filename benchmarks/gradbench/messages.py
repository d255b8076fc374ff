"""Turns each eval's input into a call of an export, and that call's results into the eval's output."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Call:
    export: str
    arguments: dict[str, Any]
    output: Callable[..., Any] = lambda result: result.tolist()


def flat(*results: Any) -> Any:
    return np.concatenate([result.ravel() for result in results]).tolist()


def hello(function: str, given: Any) -> Call:
    return Call(function, {"x": given})


def det(function: str, given: Any) -> Call:
    arguments = {"a": np.reshape(given["A"], (given["ell"], given["ell"]))}
    return Call(function, arguments, flat) if function == "gradient" else Call(function, arguments)


def gmm(function: str, given: Any) -> Call:
    if function == "objective":
        return Call(function, given)
    names = ("alpha", "mu", "q", "l")
    return Call("gradient", given, lambda *parts: {name: part.tolist() for name, part in zip(names, parts)})


def lstm(function: str, given: Any) -> Call:
    bits = len(given["sequence"][0])
    arguments = {
        "layers": np.reshape(given["main_params"], (-1, 2, 4, bits)),
        "extra": given["extra_params"],
        "state": np.reshape(given["state"], (-1, 2, bits)),
        "sequence": given["sequence"],
    }
    return Call(function, arguments) if function == "objective" else Call("gradient", arguments, flat)


def ba(function: str, given: Any) -> Call:
    """The input holds one of each thing, to be repeated, and the output holds only a sample."""
    cameras, points, count = given["n"], given["m"], given["p"]
    arguments = {
        "cameras": np.tile(given["cam"], (cameras, 1)),
        "points": np.tile(given["x"], (points, 1)),
        "weights": np.full(count, given["w"]),
        "features": np.tile(given["feat"], (count, 1)),
        "seen": np.arange(count)[:, None] % [cameras, points],
    }

    def errors(reprojection: Any, weight: Any) -> Any:
        return {
            "reproj_error": {"elements": reprojection[0].tolist(), "repeated": count},
            "w_err": {"element": weight[0].item(), "repeated": count},
        }

    def matrix(*parts: Any) -> Any:
        return {name: flat(part[:30], part[-1:]) for name, part in zip(("rows", "cols", "vals"), parts)}

    return (
        Call(function, arguments, errors)
        if function == "objective"
        else Call("sparse_jacobian", arguments, matrix)
    )


def ht(function: str, given: Any) -> Call:
    data = given["data"]
    arguments = given | {"model": data["model"], "matches": data["correspondences"], "points": data["points"]}
    variant = "" if len(given["us"]) else "simple_"
    if function == "objective":
        return Call(variant + function, arguments, flat)
    return Call(variant + "derivatives", arguments, lambda rows: rows.reshape(-1, rows.shape[-1]).tolist())


# For each eval, its functions and what makes their calls.
EVALS: dict[str, tuple[tuple[str, ...], Callable[[str, Any], Call]]] = {
    "ba": (("objective", "jacobian"), ba),
    "det": (("primal", "gradient"), det),
    "gmm": (("objective", "jacobian"), gmm),
    "hello": (("square", "double"), hello),
    "ht": (("objective", "jacobian"), ht),
    "kmeans": (("cost", "dir"), Call),
    "llsq": (("primal", "gradient"), Call),
    "lse": (("primal", "gradient"), Call),
    "lstm": (("objective", "jacobian"), lstm),
    "ode": (("primal", "gradient"), Call),
    "particle": (("ff", "fr", "rf", "rr"), Call),
    "saddle": (("ff", "fr", "rf", "rr"), Call),
}


def call_for(module: str, function: str, given: Any) -> Call:
    functions, make = EVALS[module]
    if function not in functions:
        raise ValueError(f"{module} has no function '{function}'; it has {', '.join(functions)}")
    return make(function, given)
