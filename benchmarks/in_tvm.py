"""The workloads in Apache TVM's Relax, differentiated by its own Gradient pass. README.md lists those it lacks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tvm
from inputs import Arrays
from tvm import relax
from tvm.relax import op
from tvm.relax.op.base import register_gradient

Expr = Any
Workload = Callable[..., list[Expr]]


def module_of(workload: Workload, types: list[Any]) -> Any:
    builder = relax.BlockBuilder()
    parameters = [relax.Var(f"argument{k}", t) for k, t in enumerate(types)]
    with builder.function("main", parameters):
        with builder.dataflow():
            results = [builder.emit_output(r) for r in workload(*parameters)]
        builder.emit_func_output(relax.Tuple(results))
    return builder.get()


def module_for(workload: Workload, arguments: Arrays) -> Any:
    return module_of(workload, [relax.TensorType(a.shape, str(a.dtype)) for a in arguments])


def bound(x: Expr) -> Expr:
    """Gives an expression a name and a type."""
    return relax.BlockBuilder.current().emit(x)


def shape(x: Expr) -> list[int]:
    return [int(size) for size in bound(x).ty.shape]


def number(value: Any, dtype: str = "float32") -> Expr:
    return relax.const(tvm.runtime.tensor(np.asarray(value, dtype)), dtype)


def with_gradients(f: Workload, wrt: int, *args: Expr) -> list[Expr]:
    """The last result of `f`, then the gradients of its first."""
    inner = module_of(f, [a.ty for a in args])
    adjoint = relax.transform.Gradient("main", list(inner["main"].params)[:wrt])(inner)["main_adjoint"]
    callee = relax.BlockBuilder.current().add_func(adjoint.without_attr("global_symbol"), "adjoint")
    both = bound(callee(*args))
    values, gradients = bound(both[0]), bound(both[1])
    return [values[len(values.ty.fields) - 1], *(gradients[k] for k in range(wrt))]


def pulled_back(f: Callable[..., Expr], *args: Expr) -> list[Expr]:
    def weighted(*leaves: Expr) -> list[Expr]:
        value = bound(f(*leaves[:-1]))
        return [op.sum(value * leaves[-1]), value]

    return with_gradients(weighted, len(args) - 1, *args)


def erf_gradient(result: Expr, call: Expr, cotangent: Expr, builder: Any) -> list[Expr]:
    x = call.args[0]
    return [cotangent * op.exp(op.negative(x * x)) * number(2 / math.sqrt(math.pi))]


# Relax has no gradient for gelu, layer_norm, erf or attention, so they are spelled out and erf is given one.
register_gradient("relax.erf", erf_gradient)


def gelu(x: Expr) -> Expr:
    x = bound(x)
    return x * number(0.5) * (op.erf(x * number(0.5**0.5)) + number(1))


def normed(x: Expr) -> Expr:
    centred = bound(x - op.mean(x, -1, keepdims=True))
    return centred / op.sqrt(op.mean(centred * centred, -1, keepdims=True) + number(1e-5))


def attend(q: Expr, k: Expr, v: Expr) -> Expr:
    n, d = shape(q)[-2:]
    scores = op.matmul(q, op.permute_dims(k, (0, 1, 3, 2))) * number(d**-0.5)
    return op.matmul(op.nn.softmax(scores + number(np.where(np.tri(n), 0, -1e30))), v)


def softmax(x: Expr) -> list[Expr]:
    return [op.nn.softmax(x)]


def cross_entropy(*args: Expr) -> list[Expr]:
    return with_gradients(lambda x, y: [op.nn.cross_entropy_with_logits(op.nn.log_softmax(x), y)], 1, *args)


def layer_norm(*args: Expr) -> list[Expr]:
    return pulled_back(lambda x, w, b: gelu(normed(x) * w + b), *args)


def matmul(a: Expr, b: Expr) -> list[Expr]:
    return [op.matmul(a, b)]


def conv2d(*args: Expr) -> list[Expr]:
    return pulled_back(lambda x, w: op.nn.conv2d(x, w, padding=1), *args)


def mlp_step(*args: Expr) -> list[Expr]:
    def loss(w1: Expr, b1: Expr, w2: Expr, b2: Expr, x: Expr, y: Expr) -> list[Expr]:
        return [op.nn.nll_loss(op.nn.log_softmax(op.matmul(op.nn.relu(op.matmul(x, w1) + b1), w2) + b2), y)]

    value, *gradients = with_gradients(loss, 4, *args)
    return [value, *(p - number(0.1) * g for p, g in zip(args, gradients))]


def attention(*args: Expr) -> list[Expr]:
    return pulled_back(attend, *args)


def transformer(*args: Expr) -> list[Expr]:
    def loss(x: Expr, qkv: Expr, out: Expr, up: Expr, down: Expr) -> list[Expr]:
        b, n, d = shape(x)
        rows = bound(op.reshape(x, (b * n, d)))
        parts = bound(op.split(op.matmul(normed(rows), qkv), 3, axis=1))
        heads = [
            bound(op.permute_dims(op.reshape(parts[k], (b, n, d // 64, 64)), (0, 2, 1, 3))) for k in range(3)
        ]
        h = bound(
            rows + op.matmul(op.reshape(op.permute_dims(attend(*heads), (0, 2, 1, 3)), (b * n, d)), out)
        )
        y = bound(h + op.matmul(gelu(op.matmul(normed(h), up)), down))
        return [op.mean(y * y)]

    return with_gradients(loss, 5, *args)


def gmm(*args: Expr) -> list[Expr]:
    def logsumexp(x: Expr) -> Expr:
        x = bound(x)
        return op.mean(x - op.nn.log_softmax(x), -1)  # `max` has no gradient

    def likelihood(alpha: Expr, mu: Expr, q: Expr, lower: Expr, x: Expr) -> list[Expr]:
        n, d = shape(x)
        diagonal = op.expand_dims(op.exp(q), 2) * number(np.eye(d), "float64")
        factor = lower * number(np.tri(d, k=-1), "float64") + diagonal
        scaled = bound(op.matmul(x - op.expand_dims(mu, 1), op.permute_dims(factor, (0, 2, 1))))
        terms = alpha + op.sum(q, 1) - op.permute_dims(op.sum(scaled * scaled, 2)) * number(0.5, "float64")
        return [op.sum(logsumexp(terms)) - number(n, "float64") * logsumexp(alpha)]

    return with_gradients(likelihood, 4, *args)


def lowered(workload: Workload, arguments: Arrays) -> Any:
    """A module of fused kernels, not yet scheduled."""
    passes = relax.transform
    module = module_for(workload, arguments)
    # Without these polynomials, vector code calls libm for each lane. They exist only for f32.
    fast_maths = [passes.FastMathTransform()] if arguments[0].dtype == "float32" else []
    steps = [passes.InlinePrivateFunctions(), passes.CanonicalizeBindings(), passes.DeadCodeElimination()]
    steps += [
        passes.EliminateCommonSubexpr(),
        *fast_maths,
        passes.LegalizeOps(),
        passes.AnnotateTIROpPattern(),
    ]
    steps += [passes.FuseOps(), passes.FuseTIR(), passes.DeadCodeElimination()]
    return tvm.transform.Sequential(steps)(module)
