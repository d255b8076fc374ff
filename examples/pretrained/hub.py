"""A model's files, from Hugging Face by its name, or from a folder, and what else the examples share."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tdl
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

HERE = Path(__file__).parent


class Checkpoint(Mapping[str, Any]):
    """Maps each name in `model.safetensors` to its array, which is read when it is asked for."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.config = json.loads(self.path("config.json").read_text("utf-8"))
        # Mapped into memory instead, the file's pages would stay beside their stacked copies.
        self.file = safe_open(self.path("model.safetensors"), "numpy", backend="pread")

    def path(self, name: str) -> Path:
        return (
            Path(self.model, name) if Path(self.model).is_dir() else Path(hf_hub_download(self.model, name))
        )

    def tokenizer(self) -> Any:
        return Tokenizer.from_file(str(self.path("tokenizer.json")))

    def __getitem__(self, name: str) -> Any:
        if name not in self.file.keys():
            raise KeyError(name)
        return self.file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.file.keys())

    def __len__(self) -> int:
        return len(self.file.keys())


def run(main: Callable[[], None]) -> None:
    """Reports a bad file, model or input without a traceback."""
    try:
        main()
    except (OSError, ValueError, SafetensorError, tdl.Error) as error:
        sys.exit(f"error: {error}")
