#!/usr/bin/env python3
"""Writes some arrays, and how NumPy prints them."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

HERE = Path(__file__).parent
arrays = {
    "scalar": np.array(2.5, np.float32),
    "whole scalar": np.array(3.0),
    "small scalar": np.array(1e-7),
    "integers": np.array([[1, -20], [300, 4]], np.int32),
    "whole": np.array([1, -2, 30], np.float32),
    "fractions": np.array([[0.1, 2.25], [-3, 1 / 3]], np.float32),
    "doubles": np.array([1 / 3, 2.0]),
    "exponents": np.array([1e-6, 1.5, -200], np.float32),
    "not finite": np.array([np.nan, -np.inf, 1.5], np.float32),
    "empty": np.zeros((0, 3), np.float32),
    "cube": np.arange(12, dtype=np.uint8).reshape(2, 2, 3),
    "wrapped": np.arange(80, dtype=np.int32).reshape(2, 40),
    "long": (np.arange(1001) % 251).astype(np.uint8),
    "large": (np.arange(8 * 2 * 70) % 251).astype(np.uint8).reshape(8, 2, 70),
}
save_file(arrays, HERE / "printed.safetensors")
(HERE / "printed.json").write_text(json.dumps({name: str(a) for name, a in arrays.items()}, indent=1) + "\n")
