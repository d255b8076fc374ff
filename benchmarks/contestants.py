"""How each contestant gets ready. Each imports its own framework, in a process of its own."""

import ctypes
import hashlib
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fields import Workload, module_in
from inputs import WORKLOADS, Arrays

PEERS = ["torch", "torch.compile", "jax", "tvm"]
TVM_WORKLOADS = set(WORKLOADS) - {"roi_align", "lstm", "bundle", "control"}
FIXED, SYMBOLIC = "tdl", "tdl symbolic"


@dataclass(frozen=True)
class Settings:
    tdl: Path
    cache: Path
    tvm_seconds: float  # for one workload


@dataclass(frozen=True)
class Heat(Workload):
    """A workload with the arguments that every contestant gets."""

    arguments: Arrays


@dataclass(frozen=True)
class Runner:
    run: Callable[[], Sequence[Any]]
    compile_seconds: float | None = None  # or None if the first call compiles
    to_numpy: Callable[[Any], Any] = np.array


def prepare_torch(heat: Heat, compiled: bool) -> Runner | None:
    import torch
    from torch._inductor.cpu_vec_isa import valid_vec_isa_list

    in_torch = module_in(heat.folder, "in_torch")
    if compiled and heat.name in in_torch.NOT_COMPILED:
        return None
    if compiled and not valid_vec_isa_list():
        sys.exit("torch.compile found no vector instructions, so the race would be unfair")
    run = getattr(in_torch, heat.name)(torch.compile if compiled else lambda f: f)
    tensors = [torch.from_numpy(a) for a in heat.arguments]
    return Runner(lambda: run(*tensors))


def prepare_jax(heat: Heat) -> Runner | None:
    import jax

    in_jax = module_in(heat.folder, "in_jax")
    if not hasattr(in_jax, heat.name):
        return None
    jax.config.update("jax_enable_x64", any(a.dtype == "float64" for a in heat.arguments))
    run, arrays = jax.jit(getattr(in_jax, heat.name)), [jax.device_put(a) for a in heat.arguments]
    return Runner(lambda: jax.tree.leaves(jax.block_until_ready(run(*arrays))))


def installed_tvm(cache: Path) -> Path:
    """TVM goes in a folder of its own, which leaves the peers' Python as it was."""
    requirements = Path(__file__).with_name("tvm-requirements.txt")
    key = f"Python {platform.python_version()}\n".encode() + requirements.read_bytes()
    folder = cache / f"packages-{hashlib.sha256(key).hexdigest()[:12]}"
    if not (folder / "complete").exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
        subprocess.run([*install, f"--target={folder}", f"--requirement={requirements}"], check=True)
        (folder / "complete").touch()
    return folder


def prepare_tvm(heat: Heat, settings: Settings) -> Runner | None:
    if heat.name not in TVM_WORKLOADS:
        return None
    sys.path.insert(0, str(installed_tvm(settings.cache)))
    # On x86-64, TVM would take half the processors for hyperthreads and leave them idle.
    os.environ["TVM_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    import in_tvm
    import tvm
    import tvm_tuning

    start = time.perf_counter()
    folder = settings.cache / "schedules" / "-".join([heat.name, *map(str, heat.sizes.values())])
    module = in_tvm.lowered(getattr(in_tvm, heat.name), heat.arguments)
    main = tvm_tuning.build(module, folder, settings.tvm_seconds)
    tensors = [tvm.runtime.tensor(a) for a in heat.arguments]
    return Runner(lambda: main(*tensors), time.perf_counter() - start, lambda tensor: tensor.numpy())


def prepare_tdl(heat: Heat, expected: Arrays, tdl: Path, symbolic: bool) -> Runner:
    fixed = [] if symbolic else heat.size_options()
    with tempfile.TemporaryDirectory() as folder:
        library, start = Path(folder) / f"lib{heat.name}.so", time.perf_counter()
        subprocess.run([tdl, "compile", heat.source, "-o", library, *fixed], check=True)
        compile_seconds = time.perf_counter() - start
        loaded = ctypes.CDLL(str(library))
    entry, describe = loaded[f"{heat.name}_run"], loaded[f"{heat.name}_tdl_describe"]
    describe.restype = ctypes.c_char_p
    (function,) = json.loads(describe())["functions"]
    results = [np.full_like(e, np.nan, order="C") for e in expected]
    sizes = [ctypes.c_int64(heat.sizes[size]) for size in function["sizes"]]
    arguments = [*sizes, *(ctypes.c_void_p(a.ctypes.data) for a in heat.arguments + results)]

    def run() -> Arrays:
        if status := entry(*arguments):
            raise RuntimeError(f"{heat.name}_run returned {status}")
        return results

    return Runner(run, compile_seconds)


def prepare(who: str, heat: Heat, expected: Arrays, settings: Settings) -> Runner | None:
    """Returns None for a workload that the contestant cannot express."""
    if who in (FIXED, SYMBOLIC):
        return prepare_tdl(heat, expected, settings.tdl, symbolic=who == SYMBOLIC)
    if who == "tvm":
        return prepare_tvm(heat, settings)
    return prepare_jax(heat) if who == "jax" else prepare_torch(heat, compiled=who == "torch.compile")
