"""Prepares the contractions beside a transform.

Products with a vector of weights, and with matrices of up to 9 x 9, become products and sums that a
kernel can run. Larger ones stay XLA's, and get their operands in the order of a matrix product.
"""

import dataclasses
import math
from collections.abc import Sequence

import jax
import numpy as np
from jax import lax
from jax.extend.core import Var

from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.building import applied, cast, reduced, reindexed, reshaped
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Axis, IndexMap
from jaxops._compiler.ir.nodes import Fourier, Node, Opaque
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.passes.components import MAX_COMPONENTS
from jaxops._compiler.schedule.costs import is_slow_to_load


def expand_products(graph: Graph) -> Graph:
    if not any(map(_is_product, graph.nodes)):
        return graph
    # A product that is expanded carries a transform's result on to the next product.
    downstream = set(graph.downstream)

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        follows = not downstream.isdisjoint(old.operands)
        if _is_product(old) and (follows or old in graph.upstream):
            follow = [x in downstream for x in old.operands]
            node = _expanded(node, follow) or node
        if isinstance(node, Fourier) or (follows and not isinstance(node, Opaque)):
            downstream.add(old)
        return node

    return rebuild(graph, visit)


def _is_product(node: Node) -> bool:
    is_dot = isinstance(node, Opaque) and node.eqn.primitive.name == "dot_general"
    return is_dot and all(
        x.dtype.kind in "fc" and x.dtype.itemsize >= 4 for x in (node, *node.operands)
    )


def _expanded(node: Node, follow: Sequence[bool]) -> Node | None:
    """`follow` says for each operand whether it is computed from a transform."""
    summed, batch = node.eqn.params["dimension_numbers"]
    # A precision that names an algorithm also sets the types in which the product is taken.
    is_plain = isinstance(node.eqn.params["precision"], tuple | None)
    if not is_plain or np.result_type(*(x.dtype for x in node.operands)) != node.dtype:
        return None
    # Each axis gets a label. Those of the result's axes count up from 0, and summed ones follow.
    labels: list[list[int]] = []
    free_sizes, next_label = [], len(batch[0])
    for x, own_summed, own_batch in zip(node.operands, summed, batch, strict=True):
        known = {axis: i for i, axis in enumerate(own_batch)}
        known |= {axis: node.ndim + i for i, axis in enumerate(own_summed)}
        free = [axis for axis in range(x.ndim) if axis not in known]
        known |= {axis: next_label + i for i, axis in enumerate(free)}
        next_label += len(free)
        labels.append([known[axis] for axis in range(x.ndim)])
        free_sizes.append(math.prod(x.shape[axis] for axis in free))
    sizes = {
        label: size
        for x, own in zip(node.operands, labels, strict=True)
        for label, size in zip(own, x.shape, strict=True)
    }
    terms = math.prod(sizes[label] for label in sizes if label >= node.ndim)
    is_small = terms <= MAX_COMPONENTS and min(free_sizes) <= MAX_COMPONENTS
    is_weighted_sum = (follow[0] and free_sizes[1] == 1) or (follow[1] and free_sizes[0] == 1)
    if not (is_small or is_weighted_sum):
        return None

    # The product keeps the layout of the operand that a kernel has, or else of the larger.
    main = max((0, 1), key=lambda i: (follow[i], node.operands[i].size))
    order = [*(label for label in labels[1 - main] if label not in labels[main]), *labels[main]]
    factors = []
    for x, own in zip(node.operands, labels, strict=True):
        places = sorted(range(x.ndim), key=lambda axis: order.index(own[axis]))
        x = reindexed(x, index_map.transposition(x.shape, places))
        sources = {own[axis]: i for i, axis in enumerate(places) if x.shape[i] > 1}
        axes = tuple(Axis(sources.get(label), runs.whole(sizes[label])) for label in order)
        x = reindexed(x, IndexMap(x.shape, axes, (0,) * x.ndim), eqn=node.eqn)
        factors.append(cast(x, node.dtype))
    over = [axis for axis, label in enumerate(order) if label >= node.ndim]
    total = reduced(applied(lax.mul_p, *factors), lax.add_p, over, eqn=node.eqn)
    kept = [label for label in order if label < node.ndim]
    total = reshaped(total, tuple(sizes[label] for label in kept))
    return reindexed(total, index_map.transposition(total.shape, np.argsort(kept).tolist()))


def order_matrix_operands(graph: Graph) -> Graph:
    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node, follow = with_operands(old, operands), [x in graph.downstream for x in old.operands]
        is_wanted = _is_product(old) and any(follow)
        return _in_matrix_order(node, follow, graph.target.is_gpu) if is_wanted else node

    return rebuild(graph, visit) if any(map(_is_product, graph.nodes)) else graph


def _in_matrix_order(node: Node, follow: Sequence[bool], is_gpu: bool) -> Node:
    """Transposes each operand that comes from a kernel, if XLA would, and a store can do it.

    XLA wants the batch axes first, and then the free and the summed axes, each side by side. On
    the CPU, the right operand's summed axes must come before its free ones.
    """
    operands, invars = list(node.operands), list(node.eqn.invars)
    summed, batch = map(list, node.eqn.params["dimension_numbers"])
    for i, x in enumerate(node.operands):
        free = [axis for axis in range(x.ndim) if axis not in (*summed[i], *batch[i])]
        orders = [*batch[i], *free, *summed[i]], [*batch[i], *summed[i], *free]
        for order in orders[:: 1 if is_gpu or i == 0 else -1] if follow[i] else ():
            moved = reindexed(x, index_map.transposition(x.shape, order), eqn=node.eqn)
            # The program's own transpose has often cost as much as this one would.
            if is_slow_to_load(moved) and (is_gpu or order[-1] != x.ndim - 1):
                continue
            operands[i] = moved
            invars[i] = Var(jax.core.ShapedArray(operands[i].shape, x.dtype))
            summed[i], batch[i] = (tuple(map(order.index, axes[i])) for axes in (summed, batch))
            break
    params = node.eqn.params | {"dimension_numbers": (tuple(summed), tuple(batch))}
    eqn = node.eqn.replace(invars=invars, params=params)
    return dataclasses.replace(node, operands=tuple(operands), eqn=eqn)
