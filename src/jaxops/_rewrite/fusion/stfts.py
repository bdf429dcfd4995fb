"""Takes an STFT apart into nodes that kernels absorb, if there is a step on its spectrum's side."""

from collections.abc import Sequence

import numpy as np
from jax import lax

from jaxops._rewrite.fusion import costs, runs
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.matrices import Grid, viewed
from jaxops._rewrite.fusion.nodes import (
    Fourier,
    Node,
    Opaque,
    OverlapAdded,
    all_of,
    broadcast,
    changed_at,
    in_order,
    plain_selections,
    selected,
    users_of,
)
from jaxops._rewrite.fusion.reading import read_function
from jaxops._signal.stft import Framing

STFTS = ("jaxops_stft", "jaxops_istft")


def is_stft(node: Node) -> bool:
    return isinstance(node, Opaque) and node.eqn.primitive.name in STFTS


def has_a_neighbour(node: Opaque, users: Sequence[Node]) -> bool:
    beside = users if node.eqn.params["framing"].to_spectra else node.operands[:1]
    return any(costs.is_step(x) or is_stft(x) for x in beside)


def why_whole(node: Opaque, device: Device) -> str:
    """It is empty if the STFT may fuse."""
    framing: Framing = node.eqn.params["framing"]
    batch = framing.batch_of(node.operands[0])
    frames = Node((*batch, framing.length, framing.frames), node.operands[1].dtype, ())
    transform = framing.transform(len(batch))
    if reason := costs.why_transform_is_unfused(
        transform, frames, node.eqn.params["implementation"], device
    ):
        return reason
    if costs.long_axes_of(transform, frames, device):
        return f"frames of {framing.length} points would not stay on the chip"
    return "" if 1 < framing.frames <= framing.samples else "it has too few frames or samples"


def open_stfts(results: Sequence[Node], device: Device) -> list[Node]:
    """Edits the nodes, and returns the new results."""
    order = in_order(results)
    if not any(map(is_stft, order)):
        return list(results)
    users = users_of(order)
    stfts = (x for x in order if isinstance(x, Opaque) and is_stft(x))
    chosen = {x for x in stfts if has_a_neighbour(x, users[x]) and not why_whole(x, device)}
    made: dict[Node, Node] = {}
    for node in order:
        node.operands = tuple(made.get(x, x) for x in node.operands)
        if isinstance(node, Opaque) and node in chosen:
            made[node] = _opened(node, node.eqn.params["framing"], device)
    return [made.get(x, x) for x in results]


def _opened(node: Opaque, framing: Framing, device: Device) -> Node:
    x, window = node.operands
    axis = len(framing.batch_of(x))
    transform = framing.transform(axis)

    def windowed(frames: Node) -> Node:
        axes = (*range(window.ndim - 1), axis)
        return read_function(lax.mul, [frames, broadcast(window, frames.shape, axes)], device)

    def transformed(x: Node) -> Node:
        shape, _, dtype, _ = transform.result(x)
        before, after = plain_selections(transform, axis, x.shape[axis], shape[axis])
        return Fourier(
            shape, np.dtype(dtype), (x,), transform, {axis: before}, {axis: after}, node.eqn
        )

    if not framing.to_spectra:
        return OverlapAdded(node.shape, node.dtype, (windowed(transformed(x)),), framing)
    reach = (framing.frames - 1) * framing.hop + framing.length - framing.lead
    line = runs.padded(framing.samples, framing.lead, max(reach - framing.samples, 0))
    padded = selected(x, changed_at(all_of(x.shape), axis, line))
    return transformed(
        windowed(viewed(padded, Grid(axis, 0, framing.length, 1, framing.frames, framing.hop)))
    )
