"""Writes the instructions of a pointwise loop, which common/fusion/instructions.h lists."""

import dataclasses
import functools
import struct
from collections import Counter
from typing import Any, NamedTuple

from jaxops._core import native


class Signature(NamedTuple):
    opcode: int
    inputs: int
    outputs: int


@functools.cache
def signatures() -> dict[str, Signature]:
    table = native.cpu_module().instructions()
    return {name: Signature(opcode, *counts) for opcode, (name, *counts) in enumerate(table)}


def bits_of(number: float) -> int:
    return struct.unpack("q", struct.pack("d", number))[0]


class Instruction(NamedTuple):
    name: str
    inputs: tuple["Real", ...]
    detail: Any = None  # A constant's bits, or the access of a load or store.


@dataclasses.dataclass(eq=False)
class Real:
    """An output of an instruction. Arithmetic on it writes further instructions."""

    writer: "Writer"
    instruction: Instruction

    def equals(self, number: float) -> bool:
        return self.instruction[::2] == ("constant", bits_of(number))

    def apply(self, name: str, *others: "Real | float") -> "Real":
        return self.writer.write(name, self, *others)[0]

    def where(self, if_true: "Real | float", if_false: "Real | float") -> "Real":
        return self.apply("select", if_false, if_true)

    def __add__(self, other: "Real | float") -> "Real":
        # XLA drops an added zero too, and gradients of complex arithmetic are full of them.
        other = self.writer.real(other)
        return other if self.equals(0) else self if other.equals(0) else self.apply("add", other)

    def __sub__(self, other: "Real | float") -> "Real":
        return self.apply("subtract", other)

    def __mul__(self, other: "Real | float") -> "Real":
        other = self.writer.real(other)
        return (
            other if self.equals(1) else self if other.equals(1) else self.apply("multiply", other)
        )

    def __truediv__(self, other: "Real | float") -> "Real":
        return self.apply("divide", other)

    def __rsub__(self, other: float) -> "Real":
        return self.writer.real(other) - self

    def __rtruediv__(self, other: float) -> "Real":
        return self.writer.real(other) / self

    def __neg__(self) -> "Real":
        name, inputs, _ = self.instruction
        return inputs[0] if name == "negate" else self.apply("negate")

    def __abs__(self) -> "Real":
        return self.apply("abs")

    def __lt__(self, other: "Real | float") -> "Real":
        return self.apply("less", other)

    def __gt__(self, other: "Real | float") -> "Real":
        return self.writer.real(other) < self


class Writer:
    """Writes no instruction twice, and drops those that no store needs."""

    def __init__(self) -> None:
        self._outputs: dict[Instruction, tuple[Real, ...]] = {}

    def real(self, x: Real | float) -> Real:
        return x if isinstance(x, Real) else self.write("constant", detail=bits_of(x))[0]

    def write(self, name: str, *inputs: Real | float, detail: Any = None) -> tuple[Real, ...]:
        instruction = Instruction(name, tuple(map(self.real, inputs)), detail)
        if instruction not in self._outputs:
            count = signatures()[name].outputs
            self._outputs[instruction] = tuple(Real(self, instruction) for _ in range(count))
        return self._outputs[instruction]

    def finished(self) -> list[tuple[Instruction, tuple[Real, ...]]]:
        """Returns the instructions in order, each with its outputs, after forming multiply-adds."""
        uses: Counter[Real] = Counter()
        for instruction, outputs in reversed(self._outputs.items()):
            if not outputs or any(uses[x] for x in outputs):
                uses.update(instruction.inputs)
        kept = []
        for instruction, outputs in reversed(self._outputs.items()):
            if outputs and not any(uses[x] for x in outputs):
                continue
            for product, term in (
                (instruction.inputs, instruction.inputs[::-1]) if instruction.name == "add" else ()
            ):
                if product.instruction.name == "multiply" and uses[product] == 1:
                    instruction = Instruction("multiply_add", (*product.instruction.inputs, term))
                    uses[product] = 0
                    break
            kept.append((instruction, outputs))
        return kept[::-1]
