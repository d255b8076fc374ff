"""What the examples compute, as the users of transformers, timm and ONNX Runtime would."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import torch


def gpt2_logits(model: Any, tokens: Any) -> Any:
    return call(lambda x: model(x, use_cache=False).logits, tokens)


def generate(model: Any, prompt: list[int], count: int) -> list[int]:
    """A bare loop, which spares PyTorch the bookkeeping of `model.generate`."""
    tokens, cache = torch.tensor([prompt]), None
    made = []
    with torch.inference_mode():
        for _ in range(count):
            output = model(tokens, cache=cache, use_cache=True, logits_to_keep=1)
            tokens, cache = output.logits.argmax(-1), output.cache
            made.append(int(tokens))
    return made


def trainer(model: Any, rate: float) -> Callable[[Any], float]:
    """Gives a function that takes one step. Dropout stays off."""
    optimiser = torch.optim.AdamW(model.parameters(), rate, fused=True)

    def step(batch: Any) -> float:
        tokens = torch.from_numpy(batch)
        scores = model(tokens[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return float(loss.detach())

    return step


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """BERT with the example's parameters and result."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Any, segments: Any, mask: Any) -> Any:
        return self.model(tokens, token_type_ids=segments, attention_mask=mask).last_hidden_state


def call(module: Any, *arrays: Any) -> Any:
    with torch.inference_mode():
        return module(*map(torch.from_numpy, arrays)).numpy()


def saliency(model: Any, image: Any, label: int) -> Any:
    x = torch.from_numpy(image).requires_grad_()
    return torch.autograd.grad(model(x[None])[0, label], x)[0].numpy()


def in_onnx_runtime(module: Any, arrays: tuple[Any, ...], file: Path) -> Callable[[], Any]:
    """Exports the module for these very shapes."""
    names = [f"x{k}" for k in range(len(arrays))]
    torch.onnx.export(
        module.eval(), tuple(map(torch.from_numpy, arrays)), file, input_names=names, dynamo=False
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, dict(zip(names, arrays)))[0]
