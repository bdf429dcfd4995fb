"""What a benchmark case is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax

Function = Callable[..., Any]
Shape = tuple[int, ...]
Noise = Callable[[Shape, str], jax.Array]  # Returns new random numbers of a shape and dtype.
Inputs = Callable[[Noise], Sequence[Any]]
Call = Callable[[], Any]
# A peer takes the inputs, makes its plan if it needs one, and returns the call to time.
Peer = Callable[..., Call]


@dataclass(frozen=True)
class Case:
    name: str
    inputs: Inputs
    jaxops: Function
    xla: Function
    peers: dict[str, Peer] = field(default_factory=dict)
    tolerance: float = 0.0  # The largest relative L2 distance from XLA's result that passes.
    # The share of the input that the operation must read, which sizes the copy that is timed beside
    # it. None means that no copy is timed.
    read_share: float | None = 1.0
    iterations: int = 1  # How often a call repeats the operation. The time is given for one.
    x64: bool = True
    # Rivals are other JAX functions for the same job. They follow conventions of their own, so
    # their results are not checked.
    rivals: dict[str, Function] = field(default_factory=dict)


@dataclass(frozen=True)
class OptionalCase:
    """A case that calls a third-party library, and so is built only when it is to run."""

    name: str
    package: str  # The name under which pip installs the library.
    build: Callable[[], Case]  # Raises ImportError if the library cannot be imported.


def random_inputs(dtype: str, *shapes: Shape) -> Inputs:
    return lambda noise: [noise(shape, dtype) for shape in shapes]


def case_name(label: str, shape: Shape, dtype: str) -> str:
    short = dtype.replace("float", "f").replace("complex", "c").replace("uint", "u")
    repeated = len(shape) > 2 and len(set(shape)) == 1
    return (
        f"{label} {f'{shape[0]}^{len(shape)}' if repeated else 'x'.join(map(str, shape))} {short}"
    )


def is_double(dtype: str) -> bool:
    return dtype in ("float64", "complex128")


def tolerance_of(dtype: str) -> float:
    return 1e-13 if is_double(dtype) else 1e-5
