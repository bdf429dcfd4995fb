"""One exported function for each custom-call target.

Run as `python -m support.stored_exports` in tests/, with the CUDA module and the oldest supported
JAX, this writes those that are missing.
The files stand for what users have stored, so they are never written again.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import jaxops
from support.operations import CASES, Case

FOLDER = Path(__file__).parents[1] / "exported"


class Program(NamedTuple):
    case: Case
    platforms: tuple[str, ...] = ("cpu", "cuda")
    place: Callable = jax.device_put


def on_two_devices(x):
    return jax.device_put(
        x, jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:2], "x"), jax.P("x"))
    )


_SWITCH = CASES["nhwc_to_nchw"]
PROGRAMS = {
    "band_part": Program(CASES["band_part"]),
    "dynamic_band_part": Program(CASES["traced band_part"]),
    "triangle": Program(CASES["tril"]),
    "transpose": Program(CASES["conjugate transpose"]),
    "relayout": Program(CASES["transpose"], ("cpu",), on_two_devices),
    "cudnn_order_switch": Program(
        _SWITCH._replace(function=partial(_SWITCH.function, implementation="cudnn")), ("cuda",)
    ),
    "tensor_diag": Program(CASES["tensor_diag"]),
    "tensor_diag_part": Program(CASES["tensor_diag_part"]),
    "matrix_diag": Program(CASES["matrix_diag"]),
    "matrix_diag_part": Program(CASES["matrix_diag_part"]),
    "matrix_set_diag": Program(CASES["matrix_set_diag of both"]),
    "fft": Program(CASES["irfft2"]),
    "dct": Program(CASES["dst 2"]),
    "convolve": Program(CASES["convolution in the signal"]),
    "stft": Program(CASES["stft"]),
    "istft": Program(CASES["istft"]),
}

if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", 2)
    # Or the files would hold the paths of this machine.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    for name, (case, platforms, place) in PROGRAMS.items():
        if not (path := FOLDER / f"{name}.bin").exists():
            export = jax.export.export(
                jax.jit(case.function),
                platforms=platforms,
                disabled_checks=jaxops.export_safety_checks(),
            )
            path.write_bytes(export(place(np.ones(case.shape, case.dtype))).serialize())
