"""How the libraries that need no planning compute each operation."""

import functools
from typing import Any

import numpy as np

from harness.case import Function, Peer, Shape
from harness.machine import THREADS
from peers import installed

TORCH_MAX_RANK = 25  # PyTorch's GPU kernels take no more axes than this.


def _peers(**functions: Function) -> dict[str, Peer]:
    """Makes a peer of each function, which takes its library's module and then the inputs."""

    def bind(peer: str, *inputs: Any) -> Function:
        return functools.partial(functions[peer], installed.get(peer), *inputs)

    return {peer: functools.partial(bind, peer) for peer in functions}


def pytorch(function: Function) -> dict[str, Peer]:
    return _peers(PyTorch=function)


def fft(function: str, shape: Shape, axes: Shape) -> dict[str, Peer]:
    def with_ducc0(ducc0: Any, x: np.ndarray) -> np.ndarray:
        inverse = function.startswith("i")
        options = {"axes": axes, "forward": not inverse, "inorm": 2 * inverse, "nthreads": THREADS}
        if function == "irfftn":
            return ducc0.fft.c2r(x, lastsize=2 * (shape[axes[-1]] - 1), **options)
        return (ducc0.fft.r2c if function == "rfftn" else ducc0.fft.c2c)(x, **options)

    return _peers(
        # JAX must return a row-major array, so PyTorch is asked for one too.
        PyTorch=lambda torch, x: getattr(torch.fft, function)(x, dim=axes).contiguous(),
        SciPy=lambda scipy, x: getattr(scipy.fft, function)(x, axes=axes, workers=THREADS),
        ducc0=with_ducc0,
    )


def round_trips(forward: str, inverse: str, axes: Shape, iterations: int) -> dict[str, Peer]:
    """Loops in PyTorch, whose FFT on x86 is MKL's, also for real transforms over several axes."""

    def loop(torch: Any, x: Any) -> Any:
        there, back = getattr(torch.fft, forward), getattr(torch.fft, inverse)
        lengths = [x.shape[axis] for axis in axes]
        for _ in range(iterations):
            x = back(there(x, dim=axes), lengths, axes)
        return x.contiguous()

    return pytorch(loop)


def dct(function: str, axes: Shape) -> dict[str, Peer]:
    kind, norm = (3, 2) if function == "idctn" else (2, 0)
    return _peers(
        SciPy=lambda scipy, x: getattr(scipy.fft, function)(x, axes=axes, workers=THREADS),
        ducc0=lambda ducc0, x: ducc0.fft.dct(x, kind, axes=axes, inorm=norm, nthreads=THREADS),
    )


def convolution(axes: Shape) -> dict[str, Peer]:
    def with_scipy(function: str) -> Function:
        def convolve(scipy: Any, x: np.ndarray, taps: np.ndarray) -> np.ndarray:
            with scipy.fft.set_workers(THREADS):
                return getattr(scipy.signal, function)(x, taps, "same", axes)

        return convolve

    return _peers(SciPy=with_scipy("fftconvolve"), oaconvolve=with_scipy("oaconvolve"))
