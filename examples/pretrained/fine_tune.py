"""Fine-tunes GPT-2 on a text file with AdamW."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tdl
from hub import HERE, Checkpoint, run
from safetensors.numpy import save_file


class Trainer:
    def __init__(self, checkpoint: Checkpoint, batch: int, length: int) -> None:
        sizes = {"H": checkpoint.config["n_head"], "B": batch, "N": length}
        self.library = tdl.compile(HERE / "fine_tune.tdl", sizes=sizes)
        self.weights = self.library.step.convert("model", checkpoint)
        self.state = self.library.start(self.weights)

    def step(self, tokens: Any, rate: float) -> float:
        """Updates the weights in place, and gives the loss before that."""
        old = (self.weights, self.state)
        loss, self.weights, self.state = self.library.step(*old, tokens, rate, out=(None, *old))
        return float(loss)


def named_leaves(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        yield from (
            named_leaves(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
        )


def main() -> None:
    parser = argparse.ArgumentParser("run fine_tune", description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--steps", type=int, default=5, help="5 by default")
    parser.add_argument("--batch", type=int, default=2, help="passages in a step; 2 by default")
    parser.add_argument("--length", type=int, default=64, help="tokens in a passage; 64 by default")
    parser.add_argument("--rate", type=float, default=1e-4, help="the learning rate; 1e-4 by default")
    parser.add_argument(
        "--model", default="openai-community/gpt2", help="a name on Hugging Face, or a folder"
    )
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keeps the result, for a later --model")
    options = parser.parse_args()
    if min(options.batch, options.length) < 1:
        parser.error("--batch and --length must be positive")

    checkpoint = Checkpoint(options.model)
    tokens = np.array(checkpoint.tokenizer().encode(options.text.read_text("utf-8")).ids)
    if len(tokens) <= options.length:
        parser.error(f"the text has {len(tokens)} tokens, and needs more than --length, {options.length}")
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
        for name in ("config.json", "tokenizer.json"):
            (options.save / name).write_bytes(checkpoint.path(name).read_bytes())

    trainer, random = Trainer(checkpoint, options.batch, options.length), np.random.default_rng(0)
    passages = np.lib.stride_tricks.sliding_window_view(tokens, options.length + 1)
    for step in range(options.steps):
        batch = passages[random.integers(len(passages), size=options.batch)]
        print(f"step {step + 1}  loss {trainer.step(batch, options.rate):.4f}", flush=True)
    if options.save:
        save_file(dict(named_leaves(trainer.weights)), options.save / "model.safetensors")


if __name__ == "__main__":
    run(main)
