"""Reads the text of a compiled HLO module: its instructions, their sizes and their source lines."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from jaxops._compiler.decisions import is_library_file

CONTROL_FLOW = ("while", "conditional", "call")

_COMPUTATION = re.compile(r"(ENTRY )?%(\S+) .*\{$")
_INSTRUCTION = re.compile(r" +(ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(, .*|)$")
_ARRAY = re.compile(r"\b([a-z]\w*)\[([\d,]*)\]")
_CALLEES = re.compile(r"\b(?:calls|to_apply|body|condition|\w+_computations?)=(\{[^}]*\}|%[^\s,]+)")
_NAME = re.compile(r"%([^\s,{}]+)")


@dataclass(frozen=True)
class Instruction:
    name: str
    shape: str
    opcode: str
    operands: tuple[str, ...]
    attributes: str  # The text after the operands.
    computation: str  # The name of the computation that holds the instruction.
    is_root: bool

    def attribute(self, pattern: str) -> str:
        """Returns the pattern's group where it first matches the attributes, or an empty string."""
        found = re.search(pattern, self.attributes)
        return found[1] if found else ""

    @property
    def target(self) -> str:
        return self.attribute(r'custom_call_target="([^"]*)"')

    @property
    def op_name(self) -> str:
        return self.attribute(r'op_name="([^"]*)"')

    @property
    def description(self) -> str:
        """The custom call's target, or else the operation as JAX or XLA names it."""
        return self.target or self.op_name.rpartition("/")[2] or self.opcode

    @property
    def callees(self) -> list[str]:
        return _NAME.findall(" ".join(_CALLEES.findall(self.attributes)))

    @property
    def arrays(self) -> list[str]:
        """The types of the arrays in the result, such as "f32[8,4]"."""
        return [found[0] for found in _ARRAY.finditer(self.shape)]


def _array_bytes(array: str) -> int:
    dtype, lengths = array.removesuffix("]").split("[")
    bits = re.match(r"[a-z]+(\d+)", dtype)
    count = math.prod(int(length) for length in lengths.split(",") if length)
    return count * (int(bits[1]) if bits else 8) // 8


def _table(text: str, title: str) -> dict[int, str]:
    """Reads one of the numbered tables of debugging information at the top of a module."""
    block = re.search(rf"^{title}\n((?:\d+ .*\n)*)", text, re.M)
    entries = (line.split(" ", 1) for line in block[1].splitlines()) if block else ()
    return {int(number): entry for number, entry in entries}


def _field(entry: str, name: str) -> int:
    return int(re.findall(rf"\b{name}=(\d+)", entry)[0])


class Module:
    def __init__(self, text: str) -> None:
        self.instructions: dict[str, Instruction] = {}
        self.computations: dict[str, list[Instruction]] = {}
        computation = ""
        for line in text.splitlines():
            if header := _COMPUTATION.match(line):
                computation = header[2]
                self.computations[computation] = []
            elif computation and (found := _INSTRUCTION.match(line)):
                root, name, shape, opcode, operands, attributes = found.groups()
                inputs = tuple(_NAME.findall(operands))
                instruction = Instruction(
                    name, shape, opcode, inputs, attributes, computation, bool(root)
                )
                self.instructions[name] = instruction
                self.computations[computation].append(instruction)
        self._callers: dict[str, list[Instruction]] = {}
        for instruction in self.instructions.values():
            for callee in instruction.callees:
                self._callers.setdefault(callee, []).append(instruction)
        self._files, self._locations, self._frames = (
            _table(text, title) for title in ("FileNames", "FileLocations", "StackFrames")
        )

    def inside(self, instruction: Instruction) -> Iterator[Instruction]:
        """Yields the instructions of every computation that an instruction calls, at any depth."""
        for callee in instruction.callees:
            for inner in self.computations[callee]:
                yield inner
                yield from self.inside(inner)

    def kernels(self) -> list[Instruction]:
        """Returns jaxops' custom calls."""
        return [i for i in self.instructions.values() if i.target.startswith("jaxops_")]

    def owner(self, name: str) -> Instruction:
        """Returns the instruction whose work a profile records under `name`.

        On a GPU, XLA may wrap a custom call and the slices around it in a fusion. The time of such
        a wrapper is the kernel's.
        """
        instruction = self.instructions[name]
        if instruction.opcode in CONTROL_FLOW:
            return instruction
        wrapped = (
            inner for inner in self.inside(instruction) if inner.target.startswith("jaxops_")
        )
        return next(wrapped, instruction)

    def runs(self, instruction: Instruction) -> int | None:
        """Returns how often an instruction runs in one call, or None if that depends on data."""
        callers = self._callers.get(instruction.computation)
        if not callers:
            return 1
        total = 0
        for caller in callers:
            outer, trips = self.runs(caller), 1
            if outer is None or caller.opcode == "conditional":
                return None
            if caller.opcode == "while":
                count = caller.attribute(r'known_trip_count\\?": ?\{\\?"n\\?": ?\\?"(\d+)')
                if not count or caller.attribute(r"body=%([^\s,]+)") != instruction.computation:
                    return None
                trips = int(count)
            total += outer * trips
        return total

    def bytes_moved(self, instruction: Instruction) -> int:
        """Adds up an instruction's operands and results. Unread results are only its workspace."""
        results = instruction.arrays
        siblings = self.computations[instruction.computation]
        users = [user for user in siblings if instruction.name in user.operands]
        if not instruction.is_root and all(user.opcode == "get-tuple-element" for user in users):
            results = [results[i] for i in {int(user.attribute(r"index=(\d+)")) for user in users}]
        operands = [a for name in set(instruction.operands) for a in self.instructions[name].arrays]
        return sum(map(_array_bytes, operands + results))

    def _stack(self, instruction: Instruction) -> Iterator[tuple[str, int]]:
        """Yields the file and line of each frame that made an instruction, innermost first."""
        frame = int(instruction.attribute(r"stack_frame_id=(\d+)") or 0)
        # XLA prints every parent's number one too high, as the first frame, which has none, shows.
        offset = _field(self._frames[1], "parent_frame_id") if self._frames else 0
        while frame in self._frames:
            location = self._locations[_field(self._frames[frame], "file_location_id")]
            yield self._files[_field(location, "file_name_id")].strip('"'), _field(location, "line")
            frame = _field(self._frames[frame], "parent_frame_id") - offset

    def source(self, instruction: Instruction) -> str:
        """Returns the innermost line outside JAX and jaxops that made an instruction or a part."""
        for part in (instruction, *self.inside(instruction)):
            for file, line in self._stack(part):
                if not is_library_file(file):
                    return f"{file}:{line}"
        return ""
