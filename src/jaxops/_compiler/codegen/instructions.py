"""Writes the instructions of a pointwise loop, which common/fusion/instructions.h lists."""

import dataclasses
import functools
import struct
from collections import Counter
from typing import Any, NamedTuple, cast

from jaxops._core import native


class Signature(NamedTuple):
    opcode: int
    inputs: str  # The type of each input: "r" for a real number, and "i" for an integer.
    outputs: str


@functools.cache
def signatures() -> dict[str, Signature]:
    table = native.cpu_module().instructions()
    return {name: Signature(opcode, *types) for opcode, (name, *types) in enumerate(table)}


def bits_of(number: float) -> int:
    return struct.unpack("q", struct.pack("d", number))[0]


class Instruction(NamedTuple):
    name: str
    inputs: tuple["Output", ...]
    detail: Any = None  # A constant's word, or the access of a load, a store or an index.


@dataclasses.dataclass(eq=False)
class Output:
    """An output of an instruction. Arithmetic on it writes further instructions."""

    writer: "Writer"
    instruction: Instruction

    def apply(self, name: str, *others: "Output | float") -> Any:
        return self.writer.write(name, self, *others)[0]


class Real(Output):
    def equals(self, number: float) -> bool:
        return self.instruction[::2] == ("constant", bits_of(number))

    def where(self, if_true: "Real | float", if_false: "Real | float") -> "Real":
        return self.apply("select", if_false, if_true)

    def __add__(self, other: "Real | float") -> "Real":
        # XLA drops an added zero too, and gradients of complex arithmetic are full of them.
        other = self.writer.real(other)
        return other if self.equals(0) else self if other.equals(0) else self.apply("add", other)

    def __sub__(self, other: "Real | float") -> "Real":
        return self if self.writer.real(other).equals(0) else self.apply("subtract", other)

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
        return cast(Real, inputs[0]) if name == "negate" else self.apply("negate")

    def __abs__(self) -> "Real":
        return self.apply("abs")

    def __lt__(self, other: "Real | float") -> "Real":
        return self.apply("less", other)

    def __gt__(self, other: "Real | float") -> "Real":
        return self.writer.real(other) < self


class Integer(Output):
    def choose(self, which: Real, if_true: "Integer | int") -> "Integer":
        """Returns `if_true` where `which` is true, and this value elsewhere."""
        return which.apply("select_integer", self, if_true)

    def is_equal_to(self, other: "Integer | int") -> Real:
        return self.apply("equal_integer", other)

    def to_real(self) -> Real:
        name, _, access = self.instruction
        # A load from an array converts as it reads.
        is_loaded = name == "load_integer" and access.buffer is None
        return self.writer.write("load", detail=access)[0] if is_loaded else self.apply("to_real")

    def __add__(self, other: "Integer | int") -> "Integer":
        return self.apply("add_integer", other)

    def __sub__(self, other: "Integer | int") -> "Integer":
        return self.apply("subtract_integer", other)

    def __mul__(self, other: "Integer | int") -> "Integer":
        return self.apply("multiply_integer", other)

    def __neg__(self) -> "Integer":
        return self.writer.integer(0) - self

    def __lt__(self, other: "Integer | int") -> Real:
        return self.apply("less_integer", other)

    def __gt__(self, other: "Integer | int") -> Real:
        return self.writer.integer(other) < self


class Writer:
    """Writes no instruction twice, and drops those that no store needs."""

    def __init__(self) -> None:
        self._outputs: dict[Instruction, tuple[Output, ...]] = {}

    def real(self, x: Any) -> Real:
        """Returns an output as it is, and a number as a constant."""
        return x if isinstance(x, Real) else self.write("constant", detail=bits_of(x))[0]

    def integer(self, x: Any) -> Integer:
        return x if isinstance(x, Integer) else self.write("constant_integer", detail=int(x))[0]

    def write(self, name: str, *inputs: Output | float, detail: Any = None) -> tuple[Any, ...]:
        signature = signatures()[name]
        pairs = zip(signature.inputs, inputs, strict=True)
        typed = tuple(self.real(x) if type_ == "r" else self.integer(x) for type_, x in pairs)
        if (instruction := Instruction(name, typed, detail)) not in self._outputs:
            classes = (Real if type_ == "r" else Integer for type_ in signature.outputs)
            self._outputs[instruction] = tuple(cls(self, instruction) for cls in classes)
        return self._outputs[instruction]

    def finished(self) -> list[tuple[Instruction, tuple[Output, ...]]]:
        """Returns the instructions in order, each with its outputs, after forming multiply-adds."""
        uses: Counter[Output] = Counter()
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
