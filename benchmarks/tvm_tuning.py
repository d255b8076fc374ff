"""Finds a schedule for each of a TVM module's kernels, and builds it.

MetaSchedule's search is driven from here, in one process, so that a budget of seconds goes to trials.
"""

import os
import platform
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import tvm
import tvm_schedules
from tvm import relax
from tvm.s_tir import meta_schedule
from tvm.target import codegen

TRIALS_A_TURN = 8
SECONDS_A_TRIAL = 0.02
MOST_SECONDS_A_TRIAL = 3


def host_target() -> Any:
    names = {"mtriple": codegen.llvm_get_system_triple(), "mcpu": codegen.llvm_get_system_cpu()}
    return tvm.target.Target({"kind": "llvm", "num-cores": len(os.sched_getaffinity(0)), **names})


def vector_bits(target: Any) -> int:
    """TVM's own llvm_get_vector_width says 512 for AVX2."""
    features = codegen.llvm_get_cpu_features(target)
    return 512 if "avx512f" in features else 256 if "avx" in features else 128


def skip_foreign_intrinsics() -> None:
    """MetaSchedule would first parse every accelerator's tensor intrinsics, which outlasts a short search."""
    for family in ["cuda", "rocm", "hexagon", "riscv_cpu", *["arm_cpu"] * (platform.machine() == "x86_64")]:
        name = f"tvm.s_tir.tensor_intrin.{family}"
        sys.modules.setdefault(name, ModuleType(name))


def is_quick(schedule: Any, target: Any, parameters: list[Any]) -> bool:
    """Some candidates run for minutes, and only a process of its own can be stopped."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        signal.setitimer(signal.ITIMER_REAL, MOST_SECONDS_A_TRIAL)
        main = tvm.tirx.build(schedule.mod, target).get_function("main")
        tensors = [tvm.runtime.tensor(np.zeros([int(n) for n in p.shape], str(p.dtype))) for p in parameters]
        # A new thread gets a new pool of workers; the inherited pool has lost its own.
        ThreadPoolExecutor().submit(main, *tensors).result()
        os._exit(0)
    finally:
        os._exit(1)


def open_database(folder: Path) -> Any:
    folder.mkdir(parents=True, exist_ok=True)
    return meta_schedule.database.JSONDatabase(work_dir=str(folder))


class Kernel:
    """One kernel's best schedules by hand and by search, each kept in a database."""

    def __init__(self, task: Any, target: Any, by_hand: Any, by_search: Any) -> None:
        self.module, self.calls, self.target = task.dispatched[0], task.weight, target
        self.by_hand, self.by_search = by_hand, by_search
        self.parameters = meta_schedule.arg_info.ArgInfo.from_prim_func(self.module["main"])
        self.turns = 0
        self.search: Any = None
        self.cost_model: Any = None

    def best(self) -> tuple[float, Any]:
        """Its seconds, and its trace."""
        records = [
            d.query_tuning_record(self.module, self.target, "main") for d in (self.by_hand, self.by_search)
        ]
        timed = [(float(r.run_secs[0]), r.trace) for r in records if r is not None]
        return min(timed, key=lambda pair: pair[0], default=(float("inf"), None))

    def measure(self, schedules: list[Any], database: Any, deadline: float = float("inf")) -> list[float]:
        """Times and records the schedules in order, and starts no second one after the deadline."""
        generator = np.random.default_rng(0)
        # Integers come out as 0, which is a valid index.
        arrays = [generator.random([int(n) for n in p.shape]).astype(str(p.dtype)) for p in self.parameters]
        tensors = [tvm.runtime.tensor(np.asarray(a)) for a in arrays]
        workload, times = database.commit_workload(self.module), []
        for schedule in schedules:
            timer = tvm.tirx.build(schedule.mod, self.target).time_evaluator("main", tvm.cpu(), number=1)
            samples = [timer(*tensors).mean]
            while sum(samples) < SECONDS_A_TRIAL and len(samples) < 20:
                samples.append(timer(*tensors).mean)
            times.append(float(np.median(samples)))
            record = meta_schedule.database.TuningRecord
            database.commit_tuning_record(
                record(schedule.trace, workload, times[-1:], self.target, self.parameters)
            )
            if time.perf_counter() > deadline:
                break
        return times

    def schedule_by_hand(self) -> None:
        lanes = vector_bits(self.target) // tvm.DataType(self.parameters[-1].dtype).bits
        self.measure(list(tvm_schedules.candidates(self.module, lanes)), self.by_hand)

    def take_turn(self, seconds_left: float) -> float:
        """Returns the seconds that it searched."""
        if self.search is None:
            strategy = meta_schedule.search_strategy.EvolutionarySearch(
                population_size=64, init_min_unmeasured=16
            )
            self.search = meta_schedule.TuneContext(
                self.module, target=self.target, space_generator="post-order-apply", search_strategy=strategy
            )
            self.cost_model = meta_schedule.cost_model.XGBModel(num_warmup_samples=2 * TRIALS_A_TURN)
            self.search.pre_tuning(10**6, TRIALS_A_TURN, database=self.by_search, cost_model=self.cost_model)
        self.turns += 1
        start = time.perf_counter()
        proposed = self.search.generate_measure_candidates() or []
        if candidates := [c for c in proposed if is_quick(c.sch, self.target, self.parameters)]:
            times = self.measure([c.sch for c in candidates], self.by_search, start + seconds_left)
            candidates = candidates[: len(times)]
            results = [meta_schedule.runner.RunnerResult([t], None) for t in times]
            self.search.notify_runner_results(candidates, results)
            self.cost_model.update(self.search, candidates, results)
        return time.perf_counter() - start


def search(kernels: list[Kernel], ledger: Path, budget: float) -> None:
    """Spends what earlier runs have left of the budget, most of it on the slowest kernels."""
    skip_foreign_intrinsics()
    spent = float(ledger.read_text()) if ledger.exists() else 0.0
    while spent < budget:
        neediest = max(kernels, key=lambda k: k.best()[0] * k.calls / (1 + k.turns))
        spent += neediest.take_turn(budget - spent)
        ledger.write_text(str(spent))


def build(module: Any, cache: Path, budget: float) -> Any:
    """Returns the module's `main`, with the fastest schedule known for each kernel."""
    target = host_target()
    folder = cache / f"{tvm.__version__}-{target.attrs['mcpu']}-{target.attrs['num-cores']}"
    databases = open_database(folder / "hand"), open_database(folder / "search")
    tasks = meta_schedule.relax_integration.extract_tasks(module, target)
    kernels = [Kernel(task, target, *databases) for task in tasks]
    for kernel in kernels:
        if kernel.best()[1] is None:
            kernel.schedule_by_hand()
    search(kernels, folder / "seconds", budget)

    chosen = meta_schedule.database.MemoryDatabase()
    for kernel in kernels:
        seconds, trace = kernel.best()
        workload = chosen.commit_workload(kernel.module)
        chosen.commit_tuning_record(meta_schedule.database.TuningRecord(trace, workload, [seconds], target))
    with target, chosen, tvm.transform.PassContext(opt_level=3):
        executable = tvm.compile(relax.transform.MetaScheduleApplyDatabase()(module), target)
    return relax.VirtualMachine(executable, tvm.cpu())["main"]
