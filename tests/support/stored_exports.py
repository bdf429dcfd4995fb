"""Defines one exported function for each custom-call target.

To write the files that are missing, run `python -m support.stored_exports` in tests/, with the CUDA
module and the oldest supported JAX. The files stand for what users have stored, so they are never
written again.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.signal

import jaxops
from jaxops._banded import kernels, xla_sweeps
from jaxops._banded.band import Band, without_corners
from support import bands, random_values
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


def _of_matrices(function, reference, diagonal=1):
    """Returns a program that makes its (3, 6) input diagonally dominant before using it."""
    shift = 20 * np.eye(3)[:, diagonal, None]
    return Program(Case(lambda x: function(x + shift), lambda x: reference(x + shift), (3, 6)))


def _step(operation, in_xla, band, *factors):
    """Returns a program for one call within a solve or derivative, checked by its XLA form."""
    shape = (6, 2) if operation is kernels.lu_apply else (3, 6)
    native = partial(operation, *factors, band=band, implementation=None)
    return Program(Case(native, lambda x: np.asarray(in_xla(*factors, x, band=band)), shape))


def _reflected(rows):
    """Returns the Gram matrix of the reflected equations, which reflections leave unchanged."""
    made = kernels.reflect(rows, np.ones((6, 1)), band=Band(2, 0), implementation=None)
    equations = jnp.c_[jaxops.matrix_diag(made[:3], (-2, 0), implementation="xla").T, made[3:].T]
    return jnp.matmul(equations.T, equations)


def _reflected_in_numpy(rows):
    equations = np.zeros((8, 11))
    equations[:2] = np.eye(2, 11) - np.eye(2, 11, 8)
    for i in range(6):
        equations[2 + i, i : i + 3], equations[2 + i, 10] = rows[:, i], 1
    return equations.T @ equations


def _inverse_band(ab):
    factors = kernels.lu(ab, band=Band(1, 1), implementation="xla")
    return without_corners(
        kernels.inverse(factors, band=Band(1, 1), implementation=None), Band(1, 1)
    )


def _inverse_band_in_numpy(ab):
    inverse = np.linalg.inv(bands.dense(ab, 1, 1))
    return np.stack(
        [np.r_[0, np.diag(inverse, 1)], np.diag(inverse), np.r_[np.diag(inverse, -1), 0]]
    )


def _filter_gradient(x):
    """Returns the gradient in b of the filtered signal's sum, which is linear in b."""
    return jax.grad(lambda b: jaxops.signal.lfilter(b, [1, 0.5], x).sum())(np.ones(2))


def _filter_gradient_in_scipy(x):
    return np.array([scipy.signal.lfilter(b, [1, 0.5], x).sum() for b in np.eye(2)])


_LU = np.r_[random_values((4, 6), "f8"), [[1, 0, 1, 1, 0, 0]]]
_CHOLESKY = np.nan_to_num(bands.dominant((), 2, 0, 6, "f8"))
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
    "banded_matmul": Program(CASES["matmul_banded"]),
    "banded_triangular": Program(CASES["solve_triangular_banded"]),
    "banded_solve": _of_matrices(
        lambda ab: jaxops.linalg.solve_banded((1, 1), ab, np.ones(6)),
        lambda ab: np.linalg.solve(bands.dense(ab, 1, 1), np.ones(6)),
    ),
    "banded_cholesky": _of_matrices(
        jaxops.linalg.cholesky_banded,
        lambda ab: scipy.linalg.cholesky_banded(ab) * ~bands.corners(0, 2, 6),
        2,
    ),
    "banded_lu": _step(kernels.lu, xla_sweeps.lu, Band(1, 1)),
    "banded_lu_apply": _step(
        kernels.lu_apply, xla_sweeps.lu_apply, Band(1, 1, transposed=True), _LU
    ),
    "banded_cholesky_tangent": _step(
        kernels.cholesky_tangent, xla_sweeps.cholesky_tangent, Band(2, 0), _CHOLESKY
    ),
    "banded_inverse": _of_matrices(_inverse_band, _inverse_band_in_numpy, 0),
    "banded_reflect": Program(Case(_reflected, _reflected_in_numpy, (3, 6))),
    "filter": Program(CASES["sosfilt"]),
    "filter_gradient": Program(Case(_filter_gradient, _filter_gradient_in_scipy, (2, 7))),
}

if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", 2)
    # Tracebacks are turned off so that the files hold no local paths.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    for name, (case, platforms, place) in PROGRAMS.items():
        if not (path := FOLDER / f"{name}.bin").exists():
            export = jax.export.export(
                jax.jit(case.function),
                platforms=platforms,
                disabled_checks=jaxops.export_safety_checks(),
            )
            path.write_bytes(export(place(np.ones(case.shape, case.dtype))).serialize())
