"""Profiles a compiled program."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jaxops._profiling import events, hlo
from jaxops._profiling.costs import Cost, charge


class Profile(NamedTuple):
    module: hlo.Module
    costs: dict[str, Cost]  # The cost of each instruction, the longest first.
    milliseconds: float  # The time of a call under the profiler.

    @property
    def total(self) -> float:
        return sum(cost.milliseconds for cost in self.costs.values())

    @property
    def kernels(self) -> list[str]:
        ours = {kernel.name for kernel in self.module.kernels()}
        return [name for name in self.costs if name in ours]

    @property
    def left_to_xla(self) -> list[str]:
        ours = set(self.kernels)
        return [name for name in self.costs if name and name not in ours]

    def share(self, names: Sequence[str]) -> float:
        return sum(self.costs[name].milliseconds for name in names) / (self.total or 1)


def typical(times: Sequence[float], gpu: bool) -> float:
    """Summarises repeated times: the median on a GPU, and the best on a CPU."""
    return statistics.median(times) if gpu else min(times)


def compiled_for_profiling(lowered: Any, gpu: bool) -> Any:
    # A CUDA graph would be profiled as one instruction, so XLA must launch each kernel by itself.
    return lowered.compile({"xla_gpu_enable_command_buffer": ""} if gpu else None)


def profile_of(compiled: Any, call: Callable[[], Any], gpu: bool, repeats: int) -> Profile:
    """`call` runs the compiled program, and has done so before."""
    module = hlo.Module(compiled.as_text() or "")
    recorded = [events.record(call, gpu) for _ in range(repeats)]
    calls = [charge(module, call_events, gpu) for call_events, _ in recorded]
    costs = {
        name: Cost(cost.runs, typical([c[name].milliseconds for c in calls if name in c], gpu))
        for name, cost in calls[-1].items()
    }
    ranked = dict(sorted(costs.items(), key=lambda item: -item[1].milliseconds))
    return Profile(module, ranked, typical([milliseconds for _, milliseconds in recorded], gpu))
