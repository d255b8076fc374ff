"""The programs of examples/pretrained on tiny models, against what transformers and timm gave for them."""

# mypy: allow-untyped-decorators

import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import tdl
import tiny
from classify import ResNet
from compare import Bert
from fine_tune import Trainer
from generate import Gpt2
from hub import HERE, Checkpoint
from PIL import Image
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

EXPECTED = np.load(tiny.RECORD)


@pytest.fixture(scope="session")
def folder(tmp_path_factory: Any) -> Any:
    """Holds each model as the hub would. The tokens are the words "0", "1" and so on."""
    root = tmp_path_factory.mktemp("models")
    tokenizer = Tokenizer(models.WordLevel({str(k): k for k in range(tiny.VOCABULARY)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    for name in ("gpt2", "bert", "resnet"):
        (root / name).mkdir()
        (root / name / "config.json").write_text(str(EXPECTED[f"{name}_config"]))
        save_file(tiny.weights(str(EXPECTED[f"{name}_shapes"])), root / name / "model.safetensors")
        tokenizer.save(str(root / name / "tokenizer.json"))
    return root


@pytest.fixture(scope="session")
def gpt2(folder: Path) -> Gpt2:
    return Gpt2(Checkpoint(str(folder / "gpt2")))


def run(folder: Path, *arguments: Any, status: int = 0) -> str:
    done = subprocess.run([HERE / "run", *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def words(tokens: Any) -> str:
    return " ".join(map(str, tokens))


def assert_agrees(actual: Any, name: str) -> None:
    np.testing.assert_allclose(actual, EXPECTED[name], rtol=0, atol=2e-5 * np.abs(EXPECTED[name]).max())


def test_gpt2_logits(gpt2: Gpt2) -> None:
    assert_agrees(gpt2.library.logits(gpt2.weights, tiny.BATCHES[0]), "gpt2_logits")


def test_gpt2_cache_gives_the_same_logits_and_touches_only_its_tokens(gpt2: Gpt2) -> None:
    tokens = tiny.BATCHES[0, 0]
    cache = {
        name: np.full((tiny.LAYERS, tiny.HEADS, 15, 64), np.nan, np.float32) for name in ("keys", "values")
    }
    for start, end in ((0, 5), (5, 6), (6, 12)):
        scores, _ = gpt2.library.extend(gpt2.weights, cache, tokens[start:end], start, out=(None, cache))
        np.testing.assert_allclose(scores, EXPECTED["gpt2_logits"][0, end - 1], atol=1e-4)
        assert all(np.isfinite(c[:, :, :end]).all() and np.isnan(c[:, :, end:]).all() for c in cache.values())
    with pytest.raises(tdl.Error, match="15:16 is out of range for an axis of size 15"):
        gpt2.library.step(gpt2.weights, cache, 0, 15)


def test_generate(folder: Path) -> None:
    text = run(folder, "generate", words(tiny.PROMPT), "--model=gpt2", f"--tokens={tiny.NEW_TOKENS}")
    assert text == words([*tiny.PROMPT, *EXPECTED["gpt2_tokens"]]) + "\n"
    assert "the model has 40 positions" in run(folder, "generate", "1 2", "--model=gpt2", status=2)


def test_adamw_losses(folder: Path) -> None:
    trainer = Trainer(Checkpoint(str(folder / "gpt2")), batch=2, length=11)
    assert_agrees([trainer.step(batch, tiny.RATE) for batch in tiny.BATCHES], "gpt2_losses")


def test_fine_tune_learns_a_text_for_generate(folder: Path) -> None:
    (folder / "text").write_text(words([*range(10, 20)] * 4))
    run(
        folder,
        "fine_tune",
        "text",
        "--model=gpt2",
        "--length=11",
        "--steps=60",
        "--rate=1e-3",
        "--save=tuned",
    )
    assert run(folder, "generate", "13 14", "--model=tuned", "--tokens=7") == "13 14 15 16 17 18 19 10 11\n"


@pytest.mark.parametrize("name", tiny.SENTENCES)
def test_bert_states(folder: Path, name: str) -> None:
    assert_agrees(Bert(Checkpoint(str(folder / "bert"))).encode(*tiny.SENTENCES[name]), f"bert_{name}")


def test_compare_is_blind_to_padding(folder: Path) -> None:
    plain = run(folder, "compare", "--model=bert", "1 2 3", "1 2 4").splitlines()
    padded = run(folder, "compare", "--model=bert", "1 2 3", "1 2 4", words(range(30))).splitlines()
    assert plain == padded[:2] and plain[0] == "1.000  1 2 3" and plain[1].startswith("0.")


def test_resnet_logits_and_saliency(folder: Path) -> None:
    model, images = ResNet(Checkpoint(str(folder / "resnet")), batch=1), tiny.images(2)
    assert_agrees(np.concatenate([model.logits(image[None]) for image in images]), "resnet_logits")
    assert_agrees(model.saliency(images[0], 2), "resnet_saliency")


def test_classify(folder: Path) -> None:
    Image.fromarray(tiny.PICTURE).save(folder / "picture.png")
    lines = run(folder, "classify", "picture.png", "--model=resnet").splitlines()
    odds = EXPECTED["resnet_odds"]
    assert lines == [f"{odds[label]:6.1%}  class {label}" for label in np.argsort(-odds)[:5]]
    shades = np.asarray(Image.open(folder / "saliency.png"))[:, tiny.SIDE :, 0]
    assert np.corrcoef(shades.ravel(), EXPECTED["resnet_picture"].ravel())[0, 1] > 0.99


def test_bad_input_is_named(folder: Path) -> None:
    assert run(folder, "classify", "absent.png", "--model=resnet", status=1).endswith("'absent.png'\n")
    too_long = run(folder, "compare", "--model=bert", words(range(41)), status=1)
    assert too_long.startswith("error: ") and "0:41 is out of range for an axis of size 40" in too_long
