"""Tests how the handlers copy overlapping and misaligned buffers, on the CPU.

Both devices share that code, but only on a GPU does XLA make such buffers by itself.
"""

import jax
import numpy as np
import pytest
from support import assert_same_bits, on_cpu_devices, random_values
from support.operations import every_case

import jaxops
from jaxops._core import custom_call, native

pytestmark = on_cpu_devices


def calls_of(case, monkeypatch):
    """Returns the target, operands, results and attributes of each custom call of the case."""
    calls, emit = [], custom_call.emit

    def record(ctx, platform, target, operands, attributes, aliases):
        calls.append((target, ctx.avals_in, ctx.avals_out, attributes))
        return emit(ctx, platform, target, operands, attributes, aliases)

    monkeypatch.setattr(custom_call, "emit", record)
    jax.jit(jax.vmap(case.function)).lower(jax.ShapeDtypeStruct((64, *case.shape), case.dtype))
    return calls


def call_at(target, operands, results, attributes, starts):
    """Runs a call with its arrays at the byte offsets `starts` of one buffer.

    The first result has the last offset. Returns that result and the coverage points that the call
    reached.
    """
    backing = np.zeros(max(starts) + 2**20, np.uint8)
    memory = backing[-backing.ctypes.data % 64 :]
    result, *further = results
    others = [np.zeros(x.shape, x.dtype) for x in further]
    views = [
        np.ndarray(x.shape, x.dtype, memory, start)
        for x, start in zip((*operands, result), starts, strict=True)
    ]
    for view, operand in zip(views, operands, strict=False):
        view[...] = operand
    before = memory.copy()
    *inputs, output = ((view.ctypes.data, view.shape, view.dtype) for view in views)
    cpu = native.cpu_module()
    cpu.start_coverage()
    cpu.call_at(
        target, inputs, [output, *((x.ctypes.data, x.shape, x.dtype) for x in others)], attributes
    )
    staged = {point for point in cpu.stop_coverage() if point.startswith("staging")}
    written = np.s_[starts[-1] : starts[-1] + views[-1].nbytes]
    assert_same_bits(np.delete(memory, written), np.delete(before, written))
    return views[-1], staged


@every_case
def test_any_placement_gives_the_same_bits(case, monkeypatch):
    calls = calls_of(case, monkeypatch)
    assert calls
    for target, avals, results, attributes in calls:
        operands = [(3 * random_values(x.shape, "f8", 1)).astype(x.dtype) for x in avals]
        apart = [(i + 1) << 20 for i in range(len(operands) + 1)]
        expected, staged = call_at(target, operands, results, attributes, apart)
        assert not staged

        placements = [
            [*apart[:-1], start + shift] for start in apart[:-1] for shift in (-16, 0, 16)
        ]
        for index, x in enumerate((*operands, results[0])):
            if x.dtype.itemsize < 16:
                placements.append(
                    [at + x.dtype.itemsize * (i == index) for i, at in enumerate(apart)]
                )
        for starts in placements:
            actual, staged = call_at(target, operands, results, attributes, starts)
            assert_same_bits(actual, expected, f"{target} at {starts}")
            assert len(staged) == 1


@pytest.mark.parametrize(("target", "spare_bytes"), [("", 0), ("", 99), ("_capturable", 2**21)])
def test_result_in_the_operands_buffer(target, spare_bytes):
    """XLA makes the call with no spare result, one that is too small, and one that suffices."""
    x = random_values((700, 700), np.float32)
    spare = [jax.ShapeDtypeStruct((spare_bytes,), np.uint8)] * (spare_bytes > 0)
    call = jax.ffi.ffi_call(f"jaxops_transpose{target}", [x, *spare], input_output_aliases={0: 0})
    result, *workspace = call(x, axes=np.array([1, 0]), conjugate=False)
    assert_same_bits(result, x.T)
    assert_same_bits(result, jaxops.transpose(x))
    if target:
        assert x.T.tobytes() in np.asarray(workspace[0]).tobytes()
