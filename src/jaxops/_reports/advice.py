"""Ranks what holds a compiled program back, by the bytes that each thing moves."""

import collections
from collections.abc import Iterator, Sequence

from jaxops._compiler.decisions import Advised, Decision, source_line
from jaxops._distributed.collectives import COLLECTIVES
from jaxops._reports.text import short_source
from jaxops._reports.traffic import Pass, bytes_of

_MAX_PIECES = 3
_LEAST_SHARE = 0.05  # An operation of XLA's that moves less of a call's bytes is not worth a word.
_LOW_SHARE = 0.25

# For an operation of XLA's: what users call it, and what they can do about it.
_OPERATIONS = {
    "dot_general": ("a matrix product", "Only products along an axis of up to 9 entries fuse."),
    "conv_general_dilated": ("a direct convolution", ""),
    "scatter": ("a scatter", "Only scatters at distinct, constant indices fuse."),
    "transpose": ("a transpose", "Pass `axis` to the transform, and leave the transpose out."),
}
_OTHERWISE = "Move it out of the loop or away from the transforms, or use operations that fuse."
_COLLECTIVES = {primitive.name.removeprefix("jaxops_") for primitive in COLLECTIVES}


def advice_for(decisions: Sequence[Decision], passes: Sequence[Pass]) -> list[str]:
    """Returns a few sentences on what would gain most, the weightiest first."""
    total = max(sum(x.bytes for x in passes), 1)
    weights: collections.Counter[str] = collections.Counter()
    places = collections.defaultdict(list)
    for decision in decisions:
        if text := _about(decision):
            weights[text] += 2 * decision.runs * bytes_of(decision.operand)
            places[text].append((decision.operation, short_source(source_line(decision.traceback))))
    ranked = {f"{_subject(places[text])}: {text}": weight for text, weight in weights.items()}
    native = sum(x.bytes for x in passes if x.is_native)
    if native:
        ranked |= dict(_about_xlas_operations(decisions, passes, total))
    best = sorted(ranked, key=ranked.__getitem__, reverse=True)[:_MAX_PIECES]
    if 0 < native < _LOW_SHARE * total:
        share = f"jaxops' kernels move only {native / total:.0%} of the bytes"
        best = [f"{share}, so the rest of the program limits the gain.", *best][:_MAX_PIECES]
    return best


def _about(decision: Decision) -> str:
    if isinstance(reason := decision.reason, Advised):
        return f"{reason.problem}. {reason.advice}"
    is_left = decision.action == "xla" and not decision.is_trivial
    return f"left to XLA, because {reason}." * is_left


def _subject(places: Sequence[tuple[str, str]]) -> str:
    (operation, source), *others = dict.fromkeys(places)
    operation = "transform" if operation == "kernel" else operation
    where = f" at {source}" * (source != "-")
    return f"The {operation}{where}" + f", and {len(others)} more" * bool(others)


def _about_xlas_operations(
    decisions: Sequence[Decision], passes: Sequence[Pass], total: int
) -> Iterator[tuple[str, int]]:
    after_kernels: collections.Counter[tuple[str, str]] = collections.Counter()
    alone = after_kernels.copy()
    for decision in decisions:
        for stop in decision.stops:
            after_kernels[stop.operation, source_line(stop.traceback)] += decision.runs * stop.bytes
    for x in passes:
        if x.eqn and not (x.is_native or x.is_transform):
            alone[x.eqn.primitive.name, source_line(x.traceback)] += x.bytes
    for (operation, source), size in (after_kernels | alone).items():
        # No advice would remove an exchange, and the table has a row for each.
        if size >= _LEAST_SHARE * total and operation.removeprefix("jaxops_") not in _COLLECTIVES:
            known = _OPERATIONS.get(operation.partition("-")[0])
            what, advice = known or (f"`{operation}`", _OTHERWISE)
            where = f" at {short_source(source)}" * bool(source)
            text = f"XLA runs {what}{where}, which moves {size / total:.0%} of the bytes. {advice}"
            yield text.rstrip(), size
