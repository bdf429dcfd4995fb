"""Runs a call under JAX's profiler, and returns when each HLO instruction ran."""

import bisect
import collections
import math
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax


class ProfileError(Exception):
    """The profile does not match the program, so any figure made from it would be wrong."""


class Event(NamedTuple):
    instruction: str  # The HLO instruction's name, or "" for GPU work that names none.
    start: float  # Both times are in milliseconds.
    end: float
    stream: str = ""  # The GPU stream that ran the event.


def _instruction(event: Any) -> str:
    # A GPU's event may name the enclosing loops too, outermost first.
    return str(dict(event.stats).get("hlo_op", "")).rpartition("::")[2]


def _first_from(times: list[float], earliest: float) -> float:
    """Returns the first of some sorted times that is not before `earliest`, or infinity."""
    index = bisect.bisect_left(times, earliest)
    return times[index] if index < len(times) else math.inf


def cpu_events(planes: Iterable[Any]) -> list[Event]:
    """Returns when each instruction ran, with the work that it left to other threads.

    XLA records a span for each instruction, and a mark "end: <name>" once its work is done. Where
    the work outlasts the span, the thread that finishes it may run the following instructions
    before it leaves the mark. The work therefore ends at the mark or the next start, if earlier.
    """
    spans, marks = [], collections.defaultdict(list)
    for plane in planes:
        for event in (event for line in plane.lines for event in line.events):
            start = event.start_ns / 1e6
            if event.name.startswith("end: "):
                marks[event.name.removeprefix("end: ")].append(start)
            elif name := _instruction(event):
                spans.append(Event(name, start, start + event.duration_ns / 1e6))
    starts = sorted(span.start for span in spans)
    for times in marks.values():
        times.sort()

    def completed(span: Event) -> Event:
        mark = _first_from(marks[span.instruction], span.start)
        end = min(mark, _first_from(starts, span.end))
        return span._replace(end=end) if span.end < end < math.inf else span

    return list(map(completed, spans))


def gpu_events(planes: Iterable[Any]) -> list[Event]:
    """Returns the kernels and copies on the GPU's streams. Its other lines only repeat those."""
    return [
        Event(_instruction(e), e.start_ns / 1e6, (e.start_ns + e.duration_ns) / 1e6, line.name)
        for plane in planes
        if plane.name.startswith("/device:GPU")
        for line in plane.lines
        if line.name.startswith("Stream")
        for e in line.events
    ]


def record(call: Callable[[], Any], gpu: bool, repeats: int = 1) -> tuple[list[Event], float]:
    """Returns the events of `repeats` calls in the order of their starts, and the milliseconds."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        # jaxlib warns about one of its own types when an event's stats are first read.
        warnings.filterwarnings("ignore", "builtin type", DeprecationWarning)
        with jax.profiler.trace(folder, profiler_options=options):
            start = time.perf_counter()
            for _ in range(repeats):
                jax.block_until_ready(call())
            milliseconds = 1e3 * (time.perf_counter() - start)
        (file,) = Path(folder).rglob("*.xplane.pb")
        profile = jax.profiler.ProfileData.from_file(str(file))
        events = (gpu_events if gpu else cpu_events)(profile.planes)
        if not events:
            seen = {plane.name: [line.name for line in plane.lines] for plane in profile.planes}
            hint = " A GPU's profile needs CUPTI, from `nvidia-cuda-cupti`." * gpu
            raise ProfileError(f"the profile has no operation.{hint} Its lines are {seen}")
    return sorted(events, key=lambda event: event.start), milliseconds
