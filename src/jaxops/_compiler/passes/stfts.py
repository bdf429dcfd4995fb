"""Decomposes an STFT into frames, a window and a transform, if a fused kernel would be faster."""

import dataclasses
from collections.abc import Sequence

from jax import lax

from jaxops._compiler.frontend.importing import imported_function
from jaxops._compiler.frontend.transforms import STFTS
from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.building import broadcast, reindexed, selected_along
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Node, Opaque, OverlapAdd
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.runs import Run
from jaxops._compiler.ir.transforms import transformed
from jaxops._compiler.schedule import costs, factoring, legality
from jaxops._compiler.target import Target
from jaxops._core.marks import OF_THE_COMPILER
from jaxops._signal.stft import Framing, gains_from_fusion


def is_stft(node: Node) -> bool:
    return isinstance(node, Opaque) and node.eqn.primitive.name in STFTS


def decompose_stfts(graph: Graph) -> Graph:
    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        if not is_stft(old):
            return node
        framing = old.eqn.params["framing"]
        beside = graph.users[old] if framing.to_spectra else old.operands[:1]
        gains_alone = gains_from_fusion(graph.target.platform, *old.operands, framing=framing)
        if not (gains_alone or any(legality.is_step(x) or is_stft(x) for x in beside)):
            return node
        if reason := _why_whole(node, framing, graph.target):
            return dataclasses.replace(node, unfused=reason)
        return _decomposed(node, framing, graph.target)

    return rebuild(graph, visit) if any(map(is_stft, graph.nodes)) else graph


def _why_whole(node: Node, framing: Framing, target: Target) -> str:
    """Returns why the STFT must stay one call; nothing if it may fuse."""
    if node.eqn.params["implementation"] not in (None, OF_THE_COMPILER):
        return "it names its implementation"
    batch = framing.batch_of(node.operands[0])
    frames = Node((*batch, framing.length, framing.frames), node.operands[1].dtype, ())
    transform = framing.transform(len(batch))
    if reason := legality.why_unfusable(transform, frames, target):
        return reason
    if factoring.axes_to_split(transform, frames, target):
        return f"frames of {framing.length} points would not stay on the chip"
    if not 1 < framing.frames <= framing.samples:
        return "it has too few frames or samples"
    return costs.why_too_short(transform.lengths)


def _decomposed(node: Node, framing: Framing, target: Target) -> Node:
    x, window = node.operands
    axis = len(framing.batch_of(x))

    def windowed(frames: Node) -> Node:
        places = (*range(window.ndim - 1), axis)
        return imported_function(lax.mul, [frames, broadcast(window, frames.shape, places)], target)

    if not framing.to_spectra:
        frames = windowed(transformed(x, framing.transform(axis), node.eqn))
        return OverlapAdd(
            node.shape,
            node.dtype,
            (frames,),
            framing.hop,
            framing.lead,
            axis,
            axis + 1,
            eqn=node.eqn,
        )
    reach = (framing.frames - 1) * framing.hop + framing.length - framing.lead
    line = runs.padded(framing.samples, framing.lead, max(reach - framing.samples, 0))
    padded = selected_along(x, axis, line)
    points, starts = Run(framing.length, 0), Run(framing.frames, 0, framing.hop)
    frames = reindexed(padded, index_map.splitting(padded.shape, axis, points, starts))
    return transformed(windowed(frames), framing.transform(axis), node.eqn)
