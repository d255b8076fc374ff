"""Continues a prompt with GPT-2, taking the likeliest token each time."""

import argparse
from collections.abc import Iterator

import numpy as np
import tdl
from hub import HERE, Checkpoint, run
from tokenizers.decoders import DecodeStream


class Gpt2:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.layers, self.heads = checkpoint.config["n_layer"], checkpoint.config["n_head"]
        self.library = tdl.compile(HERE / "gpt2.tdl", sizes={"H": self.heads})
        self.weights = self.library.step.convert("model", checkpoint)

    def generate(self, prompt: list[int], count: int) -> Iterator[int]:
        shape = (self.layers, self.heads, len(prompt) + count - 1, 64)
        cache = {"keys": np.zeros(shape, np.float32), "values": np.zeros(shape, np.float32)}
        # `out` gives a result its parameter's memory, so a call writes only the new keys and values.
        scores, _ = self.library.extend(self.weights, cache, np.array(prompt), 0, out=(None, cache))
        for position in range(len(prompt), shape[2]):
            yield (token := int(scores.argmax()))
            self.library.step(self.weights, cache, token, position, out=(scores, cache))
        yield int(scores.argmax())


def main() -> None:
    parser = argparse.ArgumentParser("run generate", description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=50, help="the most to add; 50 by default")
    parser.add_argument(
        "--model", default="openai-community/gpt2", help="a name on Hugging Face, or a folder"
    )
    options = parser.parse_args()

    checkpoint = Checkpoint(options.model)
    tokenizer, config = checkpoint.tokenizer(), checkpoint.config
    prompt = tokenizer.encode(options.prompt).ids or [config["bos_token_id"]]
    room = config["n_positions"]
    if not 0 < options.tokens <= room - len(prompt):
        parser.error(f"cannot add {options.tokens} tokens to {len(prompt)}: the model has {room} positions")

    print(options.prompt, end="", flush=True)
    stream = DecodeStream(prompt)
    for token in Gpt2(checkpoint).generate(prompt, options.tokens):
        if token == config["eos_token_id"]:
            break
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    run(main)
