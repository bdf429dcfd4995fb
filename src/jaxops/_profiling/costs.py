"""Charges a profile's events to HLO instructions, and checks that the two tell the same story."""

import collections
import itertools
import re
from typing import NamedTuple

from jaxops._profiling.events import Event, ProfileError
from jaxops._profiling.hlo import CONTROL_FLOW, Instruction, Module

# Events that name no instruction of the module may take this share of the time.
MOST_UNKNOWN = 0.02


class Cost(NamedTuple):
    runs: int  # How often the instruction ran in one call.
    milliseconds: float  # The time of all those runs.


def _shared_times(events: list[Event]) -> dict[str, float]:
    """Adds up each instruction's time. Events that run at once share that time equally."""
    edges = sorted((t, i) for i, event in enumerate(events) for t in (event.start, event.end))
    times = dict.fromkeys((event.instruction for event in events), 0.0)
    running: set[int] = set()
    for (now, index), (following, _) in itertools.pairwise(edges):
        running ^= {index}
        for i in running:
            times[events[i].instruction] += (following - now) / len(running)
    return times


def _gpu_runs(events: list[Event]) -> collections.Counter[str]:
    """Counts an instruction's neighbouring events on a stream as one run of several kernels."""
    runs: collections.Counter[str] = collections.Counter()
    for stream in {event.stream for event in events}:
        names = (e.instruction for e in events if e.stream == stream and e.instruction)
        runs |= collections.Counter(name for name, _ in itertools.groupby(names))
    return runs


def _owners(module: Module, names: set[str], gpu: bool) -> dict[str, str]:
    """Maps each name in a profile to the instruction to charge, or to "" if the module has none."""
    owners = dict.fromkeys(names, "")
    # The text of a module leaves out the name of a fusion that runs asynchronously.
    for name in filter(re.compile(r".*_fusion(\.\d+)?").fullmatch, names if gpu else ()):
        module.instructions.setdefault(name, Instruction(name, "", "fusion", (), "", "", False))
    for name in names & module.instructions.keys():
        instruction = module.instructions[name]
        body_ran = (inner.name in names for inner in module.inside(instruction))
        # On the CPU, the event of a loop or branch spans the events of its body.
        if not gpu and instruction.opcode in CONTROL_FLOW and any(body_ran):
            del owners[name]
        else:
            owners[name] = module.owner(name).name
    return owners


def charge(module: Module, events: list[Event], gpu: bool) -> dict[str, Cost]:
    """Returns the cost of each instruction in one call, whose events are sorted by their starts."""
    owners = _owners(module, {event.instruction for event in events}, gpu)
    events = [
        e._replace(instruction=owners[e.instruction]) for e in events if e.instruction in owners
    ]
    times = _shared_times(events)
    if (lost := times.get("", 0)) > MOST_UNKNOWN * sum(times.values()):
        unknown = sorted(name for name, owner in owners.items() if not owner)
        raise ProfileError(f"{lost:.3g} ms belong to no HLO instruction, but to {unknown[:5]}")
    if graphs := [name for name in times if name.startswith("command_buffer")]:
        raise ProfileError(f"{graphs[0]} ran as a CUDA graph, which hides its instructions")

    counts = collections.Counter(event.instruction for event in events)
    runs = _gpu_runs(events) if gpu else counts
    for kernel in module.kernels():
        expected, count = module.runs(kernel), counts[kernel.name]
        # On a GPU, each run of a custom call may launch several kernels.
        if gpu and expected and count and count % expected == 0:
            runs[kernel.name] = expected
        elif expected not in (None, count):
            raise ProfileError(
                f"the program runs {kernel.name} {expected} times, "
                f"but the profile has it {count} times"
            )
    return {name: Cost(runs[name], milliseconds) for name, milliseconds in times.items()}
