"""Checks values, adjoints and unchanged inputs in random calls that reach every kernel path."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import ROOT, assert_adjoint, assert_same_bits, draws, random_values, seeds

from jaxops._core import native

# Each family has the number of calls in a round, and the groups of coverage points that its first
# round must reach.
FAMILIES = {
    "band": (30, {"band"}),
    "transpose": (120, {"transpose"}),
    "diagonals": (40, {"diagonals"}),
    "fft": (120, {"fft", "lines"}),
    "chain": (60, {"chain"}),
    "dct": (80, {"dct", "lines"}),
    "layouts": (30, {"layouts"}),
    "slice_blocks": (60, {"slice blocks"}),
    "packed_rows": (40, {"packed rows"}),
    "convolve": (60, {"convolve"}),
    "stft": (40, {"stft"}),
    "banded": (60, {"banded"}),
    "trees": (24, {"trees"}),
    "recursive_filter": (40, {"filter"}),
}
# These coverage points need instructions that the portable kernels may not have.
WIDE_ONLY = {
    "packed rows: complex",
    "packed rows: real",
    "transpose: byte shuffle",
    "transpose: word shuffle",
    "transpose: streamed",
}


def points_in_source(folder):
    files = (ROOT / folder).rglob("*.[ch]*")
    calls = re.findall(r"\bcover\((.*?)\);", "".join(map(Path.read_text, files)), re.S)
    return set(re.findall(r'"(.*?)"', "".join(calls)))


def check(draw):
    inputs = [jnp.array(x) for x in draw.inputs]
    draw.compare(draw.function(*inputs), draw.expected)
    for after, before in zip(inputs, draw.inputs, strict=True):
        assert_same_bits(after, before)
    if draw.inputs[0].dtype.name in ("float32", "float64", "complex64", "complex128"):
        assert_adjoint(draw.function, *(random_values(x.shape, x.dtype) for x in draw.inputs))


@pytest.mark.thorough
@pytest.mark.whole
@pytest.mark.parametrize("round", seeds(1))
@pytest.mark.parametrize("family", FAMILIES)
def test_random_calls(family, round, kernels):
    count, groups = FAMILIES[family]
    platform = "cuda" if kernels == "cuda" else "cpu"
    if family == "chain" and not (
        platform == "cuda" and re.search("H[12]00", jax.devices()[0].device_kind)
    ):
        pytest.skip("the sizes are made for Hopper's L2")
    if family in ("layouts", "slice_blocks", "packed_rows") and platform == "cuda":
        pytest.skip("the shapes are made for the CPU")
    if family == "trees" and platform == "cpu":
        pytest.skip("only a GPU solves by trees")
    module = native.BACKENDS[platform].module
    module.start_coverage()
    for seed in range(round * count, (round + 1) * count):
        draw = getattr(draws, family)(np.random.default_rng(seed))
        try:
            check(draw)
        except Exception as error:
            error.add_note(f"seed {seed}: {draw.function} of {list(map(jax.typeof, draw.inputs))}")
            raise
    taken = set(module.stop_coverage())
    wanted = {point for point in points_in_source(platform) if point.split(":")[0] in groups}
    assert wanted
    if round == 0:
        assert wanted - taken <= (WIDE_ONLY if kernels == "baseline" else set())


@pytest.mark.parametrize("folder", ["cpu", "cuda"])
def test_every_coverage_point_belongs_to_a_family(folder):
    groups = {"stream", "fused"}.union(*(groups for _, groups in FAMILIES.values()))
    assert {point.split(":")[0] for point in points_in_source(folder)} <= groups
