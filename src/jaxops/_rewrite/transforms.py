"""Turns each transform, with all that folds into it, into one native call."""

import functools
import math
from collections.abc import Iterator
from typing import Any

from jax import lax
from jax.extend.core import JaxprEqn, Var

from jaxops._core import versions
from jaxops._fourier.fft import Kind
from jaxops._fourier.fft_arguments import FFT, IFFT, IRFFT, RFFT
from jaxops._rewrite.constants import Constants
from jaxops._rewrite.cosines import find_cosine_transform
from jaxops._rewrite.folds import fold, fold_transform
from jaxops._rewrite.graph import Graph
from jaxops._rewrite.notes import Note
from jaxops._rewrite.region import Region, region_of
from jaxops._rewrite.setting import Setting
from jaxops._rewrite.steps import Steps

_FAMILIES = {
    lax.FftType.FFT: FFT,
    lax.FftType.IFFT: IFFT,
    lax.FftType.RFFT: RFFT,
    lax.FftType.IRFFT: IRFFT,
}
_MAX_STEPS = 24  # On each side of a transform. It keeps the search linear in the program's size.
OWN_TRANSFORMS = ("jaxops_fft", "jaxops_dct")


def rewrite_transforms(graph: Graph, constants: Constants, setting: Setting) -> None:
    bare: dict[Var, Region] = {}  # By result.
    steps = Steps(graph, constants)
    for eqn in graph.equations():
        if eqn.primitive.name not in ("fft", *OWN_TRANSFORMS):
            continue
        if isinstance(region := _bare_region(eqn), str):
            name, action = eqn.primitive.name, eqn.params.get("implementation") or "xla"
            note = (name.removeprefix("jaxops_"), eqn.invars[0].aval, action, region)
            graph.note(eqn, Note(eqn.source_info.traceback, *note))
        else:
            region = find_cosine_transform(eqn, graph, constants) or _weighted(region, steps)
            bare[region.result] = region
    # From the end, so that a transform meets those before it while they can still be joined.
    for region in reversed(bare.values()):
        if all(eqn in graph for eqn in region.equations):
            _replace(graph, setting, region, *_Growth(graph, steps, bare).best(region))


@functools.lru_cache(maxsize=1024)
def _transform_of(fft_type: lax.FftType, rank: int, lengths: tuple[int, ...]) -> Any:
    return _FAMILIES[fft_type].transform("fft", (0,) * rank, lengths, None, None)


def _bare_region(eqn: JaxprEqn) -> Region | str:
    (x,), params = eqn.invars, eqn.params
    if implementation := params.get("implementation"):
        return f"it asks for implementation={implementation!r}"
    if versions.is_placed_elsewhere(eqn):
        return "it is under compute_on"
    if not isinstance(x, Var) or 0 in (*x.aval.shape, *eqn.outvars[0].aval.shape):
        return "it is empty"
    if eqn.primitive.name in OWN_TRANSFORMS:
        return region_of(x, params["transform"], (eqn,))
    if set(params) != {"fft_type", "fft_lengths"} or params["fft_type"] not in _FAMILIES:
        return "jaxops does not know this form of it"
    lengths = tuple(params["fft_lengths"])
    if not all(isinstance(size, int) for size in (*lengths, x.aval.shape[-1])):
        return "its length is symbolic"
    if any(x.aval.sharding.spec[-len(lengths) :]):
        return "a transformed axis is sharded"
    return region_of(x, _transform_of(params["fft_type"], x.aval.ndim, lengths), (eqn,))


def _weighted(region: Region, steps: Steps) -> Region:
    """With any weights on its half spectrum, which would keep a later transform from joining it."""
    if (
        region.kind == Kind.REAL_TO_HALF
        and (step := steps.after(region.result))
        and step.is_scaling
    ):
        grown = fold(region, step, is_before=False)
        if isinstance(grown, Region) and grown.transform.interior_weight != 1:
            return grown
    return region


class _Growth:
    """Grows a region by one equation at a time, first backwards and then forwards."""

    def __init__(self, graph: Graph, steps: Steps, bare: dict[Var, Region]) -> None:
        self._graph, self._steps, self._bare = graph, steps, bare
        self._obstacles: list[str] = []

    def best(self, bare: Region) -> tuple[Region, list[str]]:
        """Returns it with what stopped it.

        A transpose or conjugation before a transform pays only if a step after it cancels it. So
        the region is also tried without each of them.
        """
        grown = [bare, *self._backwards(bare)]
        starts = [
            region
            for region, next_one in zip(grown, [*grown[1:], None], strict=True)
            if next_one is None
            or (next_one.order, next_one.owes_conjugation)
            != (region.order, region.owes_conjugation)
        ]
        candidates = (
            r for start in starts for r in self._forwards(start) if not r.owes_conjugation
        )
        return max(candidates, key=_worth), self._obstacles

    def _backwards(self, region: Region) -> Iterator[Region]:
        # A step that others use too stays in the program, but a transform must not run twice.
        is_private = True
        for _ in range(_MAX_STEPS):
            is_private = is_private and self._graph.is_used_only_by(region.source, region.equations)
            if earlier := self._bare.get(region.source):
                may_join = is_private and earlier.equations[0].ctx == region.equations[0].ctx
                grown = fold_transform(region, earlier) if may_join else ""
            elif step := self._steps.before(region.source):
                is_private = is_private and self._steps.is_private(step)
                grown = fold(region, step, is_before=True)
                if isinstance(grown, str) and step.is_scaling and step.operand not in self._bare:
                    other = self._steps.before(step.operand)
                    if other and other.is_plain_transpose and self._steps.swap(other, step):
                        continue
            else:
                return
            if isinstance(grown, str):
                self._obstacles.append(grown)
                return
            yield (region := grown)

    def _forwards(self, region: Region) -> Iterator[Region]:
        yield region
        for _ in range(_MAX_STEPS):
            if (step := self._steps.after(region.result)) is None:
                return
            if isinstance(grown := fold(region, step, is_before=False), str):
                other = self._steps.after(step.result) if step.is_scaling else None
                if other and other.is_plain_transpose and self._steps.swap(step, other):
                    continue
                self._obstacles.append(grown)
                return
            # Such a transpose belongs to what comes next.
            if grown.is_permuted and not region.is_permuted:
                return
            yield (region := grown)


def _worth(region: Region) -> tuple[float, int]:
    """Roughly the transposes that it saves, and then the other steps."""
    steps = len(region.equations) - region.ends_conjugated
    return len(region.transposed_sides) - 1.5 * region.is_permuted, steps


def _replace(
    graph: Graph, setting: Setting, bare: Region, region: Region, obstacles: list[str]
) -> None:
    is_own = bare.equations[0].primitive.name in OWN_TRANSFORMS
    origin = next(eqn for eqn in bare.equations if is_own or eqn.primitive.name == "fft")
    x, folded = region.source.aval, ", ".join(dict.fromkeys(region.folded))
    reason = f"folds in {folded}" if folded else "nothing around it folds in"
    if stops := "; ".join(dict.fromkeys(filter(None, obstacles))):
        reason += f"; stops at {stops}"
    note = Note(origin.source_info.traceback, region.operation(), x, "native", reason)
    refusal = setting.no_kernels or _why_not_partitioned(x, region.transform, setting)
    is_asked_for = is_own and not bare.transform.is_optional
    if is_asked_for and (refusal or len(region.equations) == 1):
        graph.note(origin, note._replace(reason=refusal or reason))
    elif refusal:
        graph.note(origin, note._replace(action="xla", reason=refusal))
        if is_own:
            graph.replace(origin, params=origin.params | {"implementation": "xla"})
    else:
        graph.note(region.equations[-1], note)
        graph.replace_by_call(region.equations[-1], region.native, [region.source], origin)


def _why_not_partitioned(x: Any, transform: Any, setting: Setting) -> str:
    """A native call would gather a sharded transformed axis, where XLA may do otherwise."""
    if not setting.partitions(x):
        return ""
    extents = {*(x.shape[i] for i in transform.axes), *transform.lengths, *transform.out_extents}
    lines = math.prod(n for i, n in enumerate(x.shape) if i not in transform.axes)
    if not versions.uses_shardy() or not isinstance(lines, int):
        return "XLA cannot partition the native call here"
    is_batch_sharded = any(lines % size == 0 for size in setting.sharded_sizes)
    is_safe = is_batch_sharded and not extents & setting.sharded_sizes
    if is_safe or x.sharding.mesh.are_all_axes_explicit:
        return ""
    return "XLA may shard a transformed axis; explicit sharding would tell"
