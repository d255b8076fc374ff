"""Classifies a picture with ResNet-18, and draws which pixels the best class's score depends on."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import tdl
from hub import HERE, Checkpoint, run
from PIL import Image, ImageOps


class ResNet:
    def __init__(self, checkpoint: Checkpoint, batch: int) -> None:
        _, height, width = checkpoint.config["pretrained_cfg"]["input_size"]
        sizes = {"C": len(checkpoint["bn1.bias"]), "B": batch, "H": height, "W": width}
        self.library = tdl.compile(HERE / "resnet.tdl", sizes=sizes)
        self.weights = self.library.logits.convert("model", checkpoint)

    def logits(self, images: Any) -> Any:
        return self.library.logits(self.weights, images)

    def saliency(self, image: Any, label: int) -> Any:
        return self.library.saliency(self.weights, image, label)


def middle(picture: Any, config: dict[str, Any]) -> Any:
    """Scales and crops as timm does."""
    side = config["input_size"][-1]
    shorter = int(side / config["crop_pct"])
    width, height = (shorter * size // min(picture.size) for size in picture.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    return picture.resize((width, height), Image.Resampling.BICUBIC).crop(
        (left, top, left + side, top + side)
    )


def main() -> None:
    parser = argparse.ArgumentParser("run classify", description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument(
        "-o", dest="output", type=Path, default="saliency.png", help="saliency.png by default"
    )
    parser.add_argument(
        "--model", default="timm/resnet18.a1_in1k", help="a name on Hugging Face, or a folder"
    )
    options = parser.parse_args()

    checkpoint = Checkpoint(options.model)
    config = checkpoint.config["pretrained_cfg"]
    pixels = np.asarray(middle(ImageOps.exif_transpose(Image.open(options.picture)).convert("RGB"), config))
    image = ((pixels / 255 - config["mean"]) / config["std"]).astype(np.float32).transpose(2, 0, 1)

    model = ResNet(checkpoint, batch=1)
    scores = model.logits(image[None])[0]
    odds = np.exp(scores - scores.max())
    for label in np.argsort(-scores)[:5]:
        print(f"{odds[label] / odds.sum():6.1%}  class {label}")

    # The picture, and beside it the gradient's size, with the largest hundredth white.
    size = np.abs(model.saliency(image, int(scores.argmax()))).max(axis=0)
    shades = np.interp(size, (0, np.quantile(size, 0.99)), (0, 255)).astype(np.uint8)
    Image.fromarray(np.hstack((pixels, np.dstack([shades] * 3)))).save(options.output)


if __name__ == "__main__":
    run(main)
