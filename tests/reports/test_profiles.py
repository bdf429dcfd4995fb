"""A profile's events are charged to the instructions of the compiled program."""

from types import SimpleNamespace

import pytest

from jaxops._profiling import costs, events, hlo
from jaxops._profiling.events import ProfileError

# A loop of two trips, in which a fusion wraps a kernel whose second result is its workspace.
GPU_MODULE = """HloModule example

%wrapper (p: f32[100]) -> c64[100] {
  %p = f32[100]{0} parameter(0)
  %k = (c64[100]{0}, u8[999]{0}) custom-call(%p, %p), custom_call_target="jaxops_fft"
  ROOT %r = c64[100]{0} get-tuple-element(%k), index=0
}

%body (x: f32[100]) -> f32[100] {
  %x = f32[100]{0} parameter(0)
  %wrapped = c64[100]{0} fusion(%x), kind=kCustom, calls=%wrapper
  ROOT %jaxops_lookalike = f32[100]{0} custom-call(%wrapped), custom_call_target="__cublas$gemm"
}

ENTRY %main (y: f32[100]) -> f32[100] {
  %y = f32[100]{0} parameter(0)
  ROOT %loop = f32[100]{0} while(%y), body=%body, backend_config={"known_trip_count":{"n":"2"}}
}
"""


def charge_gpu_events(*names):
    """Charges a stream on which each named event takes a millisecond."""
    kernels = [
        SimpleNamespace(stats=[("hlo_op", name)] if name else [], start_ns=2e6 * i, duration_ns=1e6)
        for i, name in enumerate(names)
    ]
    lines = [
        SimpleNamespace(name=name, events=kernels) for name in ("Stream #7(Compute)", "XLA Ops")
    ]
    planes = [SimpleNamespace(name=name, lines=lines) for name in ("/host:CPU", "/device:GPU:0")]
    return costs.charge(hlo.Module(GPU_MODULE), events.gpu_events(planes), gpu=True)


def test_a_gpus_events_are_charged_to_their_instructions():
    trip = ("wrapped", "loop::k", "k", "jaxops_lookalike")
    assert charge_gpu_events(*trip, *trip) == {"k": (2, 6), "jaxops_lookalike": (2, 2)}
    assert charge_gpu_events(*trip, *trip, "slice_fusion.1")["slice_fusion.1"] == (1, 1)
    module = hlo.Module(GPU_MODULE)
    assert [module.bytes_moved(kernel) for kernel in module.kernels()] == [1200]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("k", "jaxops_lookalike"), "runs k 2 times, but the profile has it 1"),
        (("loop", "loop"), "runs k 2 times, but the profile has it 0"),
        (("k", "jaxops_lookalike", "k", ""), "1 ms belong to no HLO instruction"),
        (("command_buffer",), "no HLO instruction.*command_buffer"),
    ],
)
def test_a_gpus_profile_that_disagrees_with_its_program_is_refused(names, message):
    with pytest.raises(ProfileError, match=message):
        charge_gpu_events(*names)


def test_a_cpus_work_outlasts_its_span_until_the_next_instruction_starts():
    recorded = [
        ("a", 0, 1),
        ("b", 3, 2),
        ("end: b", 4, 0),
        ("c", 6, 1),
        ("end: c", 8, 0),
        ("end: a", 9, 0),
    ]
    line = [
        SimpleNamespace(
            name=name, stats=[("hlo_op", name)], start_ns=1e6 * start, duration_ns=1e6 * length
        )
        for name, start, length in recorded
    ]
    found = events.cpu_events([SimpleNamespace(lines=[SimpleNamespace(events=line)])])
    assert [event[:3] for event in found] == [("a", 0, 3), ("b", 3, 5), ("c", 6, 8)]
