"""Records what transformers and timm give for the tiny models of tests/pretrained."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import peers
import timm
import tiny
import torch
import transformers
from PIL import Image


def randomise(name: str, model: Any, config: Any, published: Callable[[str], str]) -> dict[str, Any]:
    """Gives the model the tests' weights, which go by the names that the published file uses."""
    state = {
        published(key): value for key, value in model.eval().state_dict().items() if key != "lm_head.weight"
    }
    shapes = json.dumps({key: value.shape for key, value in state.items()})
    for key, value in tiny.weights(shapes).items():
        state[key].copy_(torch.from_numpy(value))
    return {f"{name}_shapes": shapes, f"{name}_config": json.dumps(config)}


def gpt2() -> dict[str, Any]:
    config = dict(
        vocab_size=tiny.VOCABULARY,
        n_positions=tiny.POSITIONS,
        n_layer=tiny.LAYERS,
        n_head=tiny.HEADS,
        n_embd=64 * tiny.HEADS,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**config))
    record = randomise("gpt2", model, config, lambda key: key.removeprefix("transformer."))
    record["gpt2_logits"] = peers.gpt2_logits(model, tiny.BATCHES[0])
    record["gpt2_tokens"] = peers.generate(model, tiny.PROMPT, tiny.NEW_TOKENS)
    record["gpt2_losses"] = list(map(peers.trainer(model, tiny.RATE), tiny.BATCHES))
    return record


def bert() -> dict[str, Any]:
    config = dict(
        vocab_size=tiny.VOCABULARY,
        max_position_embeddings=tiny.POSITIONS,
        num_hidden_layers=tiny.LAYERS,
        num_attention_heads=tiny.HEADS,
        hidden_size=64 * tiny.HEADS,
        intermediate_size=256 * tiny.HEADS,
    )
    model = transformers.BertModel(transformers.BertConfig(**config))

    def published(key: str) -> str:
        return "bert." + key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    record = randomise("bert", model, config, published)
    return record | {
        f"bert_{name}": peers.call(peers.Encoder(model), *x) for name, x in tiny.SENTENCES.items()
    }


def resnet() -> dict[str, Any]:
    model = timm.create_model(
        "resnet18", num_classes=tiny.CLASSES, channels=[tiny.CHANNELS << k for k in range(4)]
    )
    # timm's stem has 64 channels, whatever follows it.
    model.conv1 = torch.nn.Conv2d(3, tiny.CHANNELS, 7, 2, 3, bias=False)
    model.bn1 = torch.nn.BatchNorm2d(tiny.CHANNELS)
    model.layer1[0] = timm.models.resnet.BasicBlock(tiny.CHANNELS, tiny.CHANNELS)
    config = {key: model.pretrained_cfg[key] for key in ("mean", "std", "crop_pct", "interpolation")}
    config["input_size"] = (3, tiny.SIDE, tiny.SIDE)
    record = randomise("resnet", model, {"pretrained_cfg": config}, lambda key: key)
    record["resnet_logits"] = peers.call(model, tiny.images(2))
    record["resnet_saliency"] = peers.saliency(model, tiny.images(2)[0], 2)

    image = timm.data.create_transform(**config)(Image.fromarray(tiny.PICTURE)).numpy()
    record["resnet_odds"] = odds = peers.call(torch.nn.Sequential(model, torch.nn.Softmax(1)), image[None])[0]
    record["resnet_picture"] = np.abs(peers.saliency(model, image, odds.argmax())).max(axis=0)
    return record


def main() -> None:
    np.savez_compressed(tiny.RECORD, **gpt2(), **bert(), **resnet())
