"""Finds each field's workloads, and their peers' versions."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from inputs import Arrays

SUBJECTS = ["sequences", "vision", "simulation", "learning", "layers", "science", "models", "analysis", "numerics"]
# Each of a field's folders has workloads/, inputs.py, in_torch.py and in_jax.py.
FOLDERS = {
    "core": ["."],
    "wide": ["wide"],
    "numerical": ["numerical"],
    "fresh": [f"fresh/{subject}" for subject in SUBJECTS],
}


def module_in(folder: str, name: str) -> ModuleType:
    return importlib.import_module(".".join(Path(folder, name).parts))


@dataclass(frozen=True)
class Workload:
    name: str
    folder: str
    sizes: dict[str, int]

    @property
    def source(self) -> Path:
        return Path(__file__).parent / self.folder / "workloads" / f"{self.name}.tdl"

    def size_options(self) -> list[str]:
        return [f"--size={size}={value}" for size, value in self.sizes.items()]

    def make_arguments(self) -> Arrays:
        arrays: Arrays = module_in(self.folder, "inputs").WORKLOADS[self.name][1](**self.sizes)
        return arrays


FIELDS = {
    field: [
        Workload(name, folder, sizes)
        for folder in folders
        for name, (sizes, _) in module_in(folder, "inputs").WORKLOADS.items()
    ]
    for field, folders in FOLDERS.items()
}
BY_NAME = {workload.name: workload for workloads in FIELDS.values() for workload in workloads}
