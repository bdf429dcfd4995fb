"""Charges a profile's events to HLO instructions, and checks that the two tell the same story."""

import collections
import itertools
from typing import NamedTuple

from profiles.events import Event, ProfileError
from profiles.hlo import CONTROL_FLOW, Module

# A GPU's events that name no instruction may take this share of the time, and are charged to "".
MOST_UNNAMED = 0.02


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


def charge(module: Module, events: list[Event], gpu: bool) -> dict[str, Cost]:
    """Returns the cost of each instruction in one call, whose events are sorted by their starts."""
    names = {event.instruction for event in events}
    if unknown := sorted(names - {""} - module.instructions.keys()):
        raise ProfileError(f"the compiled program has no instruction {', '.join(unknown[:5])}")
    owners = {name: name and module.owner(name).name for name in names}
    if not gpu:
        # On the CPU, the event of a loop or branch spans the events of its body.
        for instruction in (module.instructions[name] for name in names):
            inner = (i.name in names for i in module.inside(instruction))
            if instruction.opcode in CONTROL_FLOW and any(inner):
                del owners[instruction.name]
    events = [
        e._replace(instruction=owners[e.instruction]) for e in events if e.instruction in owners
    ]

    times = _shared_times(events)
    runs = _gpu_runs(events) if gpu else collections.Counter(e.instruction for e in events)
    if (unnamed := times.get("", 0)) > MOST_UNNAMED * sum(times.values()):
        raise ProfileError(f"{unnamed:.3g} ms of the GPU's work names no HLO instruction")
    if graphs := [name for name in times if name.startswith("command_buffer")]:
        raise ProfileError(f"{graphs[0]} ran as a CUDA graph, which hides its instructions")
    for kernel in module.kernels():
        if (expected := module.runs(kernel)) not in (None, runs[kernel.name]):
            raise ProfileError(
                f"the program runs {kernel.name} {expected} times, "
                f"but the profile has it {runs[kernel.name]} times"
            )
    return {name: Cost(runs[name], milliseconds) for name, milliseconds in times.items()}
