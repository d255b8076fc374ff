"""Encodes sentences with BERT as one padded batch, and prints how alike each is to the first."""

import argparse
from typing import Any

import numpy as np
import tdl
from hub import HERE, Checkpoint, run


class Bert:
    def __init__(self, checkpoint: Checkpoint) -> None:
        # The batch and the length are left open, so this one library serves all of them.
        self.library = tdl.compile(HERE / "bert.tdl", sizes={"H": checkpoint.config["num_attention_heads"]})
        self.weights = self.library.encode.convert("model", checkpoint)

    def encode(self, tokens: Any, segments: Any, mask: Any) -> Any:
        return self.library.encode(self.weights, tokens, segments, mask)


def main() -> None:
    parser = argparse.ArgumentParser("run compare", description=__doc__)
    parser.add_argument("sentences", nargs="+")
    parser.add_argument(
        "--model", default="google-bert/bert-base-uncased", help="a name on Hugging Face, or a folder"
    )
    options = parser.parse_args()

    checkpoint = Checkpoint(options.model)
    tokenizer = checkpoint.tokenizer()
    tokenizer.enable_padding()
    batch = tokenizer.encode_batch(options.sentences)
    mask = np.array([one.attention_mask for one in batch], bool)
    tokens, segments = np.array([one.ids for one in batch]), np.array([one.type_ids for one in batch])

    # The cosine between the sums of two sentences' hidden states.
    sums = Bert(checkpoint).encode(tokens, segments, mask).sum(axis=1, where=mask[..., None])
    directions = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    for sentence, cosine in zip(options.sentences, directions @ directions[0]):
        print(f"{cosine:.3f}  {sentence}")


if __name__ == "__main__":
    run(main)
