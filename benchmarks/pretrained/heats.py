"""One function for each model, which checks the example's results and then times it."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import peers
import timm
import torch
import transformers
from classify import ResNet
from compare import Bert
from fine_tune import Trainer
from generate import Gpt2
from hub import HERE, Checkpoint
from timing import ROUND_SECONDS, ROUNDS, SETTLE_SECONDS

GPT2, BERT, RESNET = "openai-community/gpt2", "google-bert/bert-base-uncased", "timm/resnet18.a1_in1k"
PROMPT, NEW_TOKENS = "Alan Turing theorized that computers would one day become", 50
TEXT = Path("LICENSE").read_text("utf-8")
TOLERANCE = 1e-3

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
warnings.simplefilter("ignore")


def require_agreement(what: str, actual: Any, expected: Any, tolerance: float = TOLERANCE) -> None:
    error = np.abs(np.subtract(actual, expected)).max()
    print(f"{what}: differ by at most {error:.2g}, and reach {np.abs(expected).max():.3g}", flush=True)
    if np.shape(actual) != np.shape(expected) or not error <= tolerance:
        sys.exit(f"that is more than {tolerance:.2g}")


def race(what: str, field: dict[str, Callable[[], Any]]) -> None:
    """They take turns. A time is the best of the rounds' medians."""
    best = dict.fromkeys(field, float("inf"))
    for _ in range(ROUNDS):
        for who, run in field.items():
            time.sleep(SETTLE_SECONDS)
            times: list[float] = []
            while sum(times) < ROUND_SECONDS:
                times.append(timeit.timeit(run, number=1))
            best[who] = min(best[who], statistics.median(times))
    print(f"{what}:", ", ".join(f"{who} {seconds * 1e3:.1f} ms" for who, seconds in best.items()), flush=True)


def print_compile_time(source: str, **sizes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--size={name}={size}" for name, size in sizes.items()]
        command = [os.environ["TDL"], "compile", str(HERE / source), "-o", f"{folder}/libmodel.so", *options]
        seconds = timeit.timeit(lambda: subprocess.run(command, check=True), number=1)
    print(source, *options, f"compiles in {seconds:.1f} s", flush=True)


def in_onnx_runtime(module: Any, arrays: tuple[Any, ...]) -> Callable[[], Any]:
    with tempfile.TemporaryDirectory() as folder:
        run = peers.in_onnx_runtime(module, arrays, Path(folder, "model.onnx"))
    require_agreement("ONNX Runtime's results", run(), peers.call(module, *arrays))
    return run


def gpt2() -> None:
    print_compile_time("gpt2.tdl", H=12)
    checkpoint = Checkpoint(GPT2)
    ours, theirs = Gpt2(checkpoint), transformers.GPT2LMHeadModel.from_pretrained(GPT2)
    print(f"GPT-2: weights {sum(p.nbytes for p in theirs.parameters()) / 1e6:.0f} MB")
    prompt = checkpoint.tokenizer().encode(PROMPT).ids
    made = list(ours.generate(prompt, NEW_TOKENS))
    official = theirs.generate(torch.tensor([prompt]), max_new_tokens=NEW_TOKENS, do_sample=False)
    require_agreement(f"GPT-2: {NEW_TOKENS} tokens", prompt + made, official[0].numpy(), tolerance=0)
    text = np.array([prompt + made])
    require_agreement(
        "GPT-2: logits", ours.library.logits(ours.weights, text), peers.gpt2_logits(theirs, text)
    )
    race(
        f"GPT-2, {NEW_TOKENS} tokens after {len(prompt)}",
        {
            "PyTorch": lambda: peers.generate(theirs, prompt, NEW_TOKENS),
            "TDL": lambda: list(ours.generate(prompt, NEW_TOKENS)),
        },
    )

    # This passage magnifies rounding past the tolerance, so f64 says whose rounding it is.
    text = np.array([checkpoint.tokenizer().encode(TEXT).ids[300:428]])
    mine, single = ours.library.logits(ours.weights, text), peers.gpt2_logits(theirs, text)
    double = peers.gpt2_logits(theirs.double(), text)
    for who, one, other in (("TDL", mine, single), ("TDL", mine, double), ("PyTorch", single, double)):
        print(f"GPT-2, hard text: {who} is {np.abs(one - other).max():.2g} from PyTorch in {other.dtype}")


def fine_tune() -> None:
    batch, length, rate = 2, 64, 1e-4
    print_compile_time("fine_tune.tdl", H=12, B=batch, N=length)
    checkpoint = Checkpoint(GPT2)
    ours = Trainer(checkpoint, batch, length)
    theirs = peers.trainer(transformers.GPT2LMHeadModel.from_pretrained(GPT2), rate)
    tokens = checkpoint.tokenizer().encode(" ".join(TEXT.split())).ids
    batches = np.resize(tokens, (5, batch, length + 1))
    losses = [ours.step(one, rate) for one in batches]
    print("AdamW: losses", *(f"{loss:.5f}" for loss in losses))
    require_agreement("AdamW: losses", losses, list(map(theirs, batches)))
    race(
        f"AdamW, {batch} x {length} tokens",
        {"PyTorch": lambda: theirs(batches[0]), "TDL": lambda: ours.step(batches[0], rate)},
    )


def bert() -> None:
    print_compile_time("bert.tdl", H=12)
    checkpoint = Checkpoint(BERT)
    ours = Bert(checkpoint)
    theirs = peers.Encoder(transformers.BertModel.from_pretrained(BERT, add_pooling_layer=False))
    tokens = checkpoint.tokenizer().encode(TEXT).ids

    def sentences(*lengths: int) -> tuple[Any, ...]:
        mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
        return np.resize(tokens, mask.shape) * mask, np.zeros(mask.shape, np.int64), mask

    for lengths in ((128,), (1,), (37, 5, 21), (512, 300)):
        x = sentences(*lengths)
        require_agreement(f"BERT: states for lengths {lengths}", ours.encode(*x), peers.call(theirs, *x))
    x = sentences(128)
    race(
        "BERT, 1 x 128 tokens",
        {
            "PyTorch": lambda: peers.call(theirs, *x),
            "ONNX Runtime": in_onnx_runtime(theirs, x),
            "TDL": lambda: ours.encode(*x),
        },
    )


def resnet() -> None:
    theirs, last = (timm.create_model(f"hf-hub:{RESNET}", pretrained=True).eval() for _ in range(2))
    last.to(memory_format=torch.channels_last)
    for batch in (1, 16):
        print_compile_time("resnet.tdl", C=64, B=batch, H=224, W=224)
        ours = ResNet(Checkpoint(RESNET), batch)
        x = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
        require_agreement(f"ResNet-18: logits of {batch}", ours.logits(x), peers.call(theirs, x))
        race(
            f"ResNet-18, batch {batch}",
            {
                "PyTorch": lambda: peers.call(theirs, x),
                "PyTorch, channels last": lambda: peers.call(last, x),
                "ONNX Runtime": in_onnx_runtime(theirs, (x,)),
                "TDL": lambda: ours.logits(x),
            },
        )
    require_agreement("ResNet-18: saliency", ours.saliency(x[0], 281), peers.saliency(theirs, x[0], 281))
