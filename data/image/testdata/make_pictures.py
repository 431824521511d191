#!/usr/bin/env python3
"""Writes one drawing in many formats, the pixels that transformers makes of each, and digests of a larger one's tiles."""

import hashlib
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from transformers import AutoImageProcessor, Gemma3ImageProcessorPil, Idefics3ImageProcessorPil
from transformers.image_utils import load_image

HERE = Path(__file__).parent
y, x = np.indices((40, 56))
DRAWING = Image.fromarray(np.stack([4 * x, 6 * y, 255 - 2 * x - 3 * y, 4 * x + y // 2], -1).astype(np.uint8))
RGB = DRAWING.convert("RGB")


def turned(orientation: int) -> dict[str, Any]:
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif}


FILES: dict[str, tuple[Image.Image, dict[str, Any]]] = {
    "alpha.png": (DRAWING, {}),
    "grey.png": (RGB.convert("L"), {}),
    "grey-alpha.png": (DRAWING.convert("LA"), {}),
    "palette.png": (RGB.quantize(16), {"transparency": 3}),
    "turned.png": (RGB, turned(8)),
    "lossless.webp": (DRAWING, {"lossless": True, "exact": True} | turned(5)),
    "lossy.webp": (RGB, {"quality": 95}),
    "lossy-alpha.webp": (DRAWING, {"quality": 95, "exact": True} | turned(3)),
    "turned.jpg": (RGB, {"quality": 95} | turned(6)),
    "grey.jpg": (RGB.convert("L"), {"quality": 95, "progressive": True}),
    "cmyk.jpg": (RGB.convert("CMYK"), {"quality": 95}),
    "bad-exif.jpg": (RGB, {"quality": 95, "exif": b"Exif\0\0II*\0\xff\xff\0\0 no directory"}),
}
config = {"image_processor_type": "ConvNextImageProcessor", "size": 6, "crop_pct": 0.8, "do_rescale": False, "do_normalize": False}
(HERE / "preprocessor_config.json").write_text(json.dumps(config) + "\n")
processor, pixels = AutoImageProcessor.from_pretrained(HERE, backend="pil"), {}
for name, (picture, options) in FILES.items():
    encoded = io.BytesIO()
    picture.save(encoded, Image.registered_extensions()[Path(name).suffix], **options)
    (HERE / name).write_bytes(encoded.getvalue())
    pixels[name] = processor(load_image(str(HERE / name)), return_tensors="np")["pixel_values"].astype(int).flatten().tolist()
(HERE / "pixels.json").write_text(json.dumps(pixels) + "\n")

y, x = np.indices((150, 200))
STRIPES = Image.fromarray(np.stack([x * y, 7 * x + y * y, x * x + 3 * y], -1).astype(np.uint8))
TILERS = [
    (Idefics3ImageProcessorPil, {"size": {"longest_edge": 256}, "max_image_size": {"longest_edge": 128}}),
    (Gemma3ImageProcessorPil, {"size": {"height": 150, "width": 150}}),
]
tiles = []
for kind, own in TILERS:
    settings = own | {"do_rescale": False, "do_normalize": False}
    digest = hashlib.sha256(kind(**settings)(STRIPES, return_tensors="np")["pixel_values"].astype(np.uint8).tobytes()).hexdigest()
    tiles.append({"settings": settings | {"image_processor_type": kind.__name__}, "sha256": digest})
(HERE / "tiles.json").write_text(json.dumps(tiles) + "\n")
