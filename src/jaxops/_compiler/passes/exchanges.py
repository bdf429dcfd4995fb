"""Lets kernels pack what an exchange sends, and read what it brings where it arrives.

An all-to-all sends and receives contiguous parts, so XLA would transpose the array before and after
it. Here the sender's kernel stores each part apart, with the axis that is to be joined in front.
The parts that arrive then form that axis, and the receiver's kernel reads through a transpose.
"""

from collections.abc import Sequence

import jax
import numpy as np
from jax.extend.core import Var

from jaxops._compiler.ir import index_map
from jaxops._compiler.ir.building import reindexed, reshaped
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Node, Opaque, Pack
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.runs import Run
from jaxops._distributed.collectives import exchange_p

# A kernel has a loop for each part. Among more devices, the network takes far longer than a pass.
_MAX_PARTS = 16


def pack_in_kernels(graph: Graph) -> Graph:
    def gains(node: Node) -> bool:
        if not isinstance(node, Opaque) or node.eqn.primitive is not exchange_p:
            return False
        params, (x,) = node.eqn.params, node.operands
        # Moving the last axis to the front would scatter the stores and the loads.
        is_simple = params["split"] != params["join"] < x.ndim - 1
        return is_simple and params["parts"] <= _MAX_PARTS and x in graph.downstream

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        return _packed(old, *operands) if gains(old) else with_operands(old, operands)

    return rebuild(graph, visit) if any(map(gains, graph.nodes)) else graph


def _packed(exchange: Node, x: Node) -> Node:
    params = exchange.eqn.params
    parts, split, join = params["parts"], params["split"], params["join"]
    size, order = x.shape[split] // parts, [join, *(axis for axis in range(x.ndim) if axis != join)]
    index = index_map.splitting(x.shape, split, Run(parts, 0, size), Run(size, 0))
    places = [split, *(axis + (axis >= split) for axis in order)]
    index = index_map.transposition(index.shape, places).after(index)
    packed = Pack(index.shape, x.dtype, (x,), index, eqn=exchange.eqn)
    sent, received = (Var(jax.core.ShapedArray(packed.shape, x.dtype)) for _ in range(2))
    params = params | {"split": 0, "join": 0}
    eqn = exchange.eqn.replace(invars=[sent], outvars=[received], params=params)
    arrived = Opaque(packed.shape, x.dtype, (packed,), eqn=eqn)
    joined = reshaped(arrived, tuple(exchange.shape[axis] for axis in order))
    return reindexed(joined, index_map.transposition(joined.shape, np.argsort(order).tolist()))
