"""The index map against NumPy, the rewrite driver, and the faults that the verifier finds."""

import dataclasses

import numpy as np
import pytest
from jax import lax
from support import seeds

from jaxops._compiler import pipeline
from jaxops._compiler.codegen.emitting import reindex
from jaxops._compiler.debugging import Dump
from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Elementwise, Input, Reindex, is_primitive
from jaxops._compiler.ir.printing import graph_text
from jaxops._compiler.ir.rewriting import rewrite
from jaxops._compiler.ir.runs import Run
from jaxops._compiler.target import Target

F32 = np.dtype("float32")


def random_movement(rng, x):
    """Returns an affine index map for `x`, and NumPy's result of the same movement."""
    axis, kind = int(rng.integers(x.ndim)), rng.integers(5)
    size = x.shape[axis]
    if kind == 0:
        order = rng.permutation(x.ndim).tolist()
        return index_map.transposition(x.shape, order), x.transpose(order)
    if kind == 1:
        y = np.repeat(np.expand_dims(x, axis), rng.integers(1, 4), axis)
        places = [i + (i >= axis) for i in range(x.ndim)]
        return index_map.broadcasting(x.shape, y.shape, places), y
    if kind == 2:
        y = x.squeeze()[None]
        return index_map.reshaping(x.shape, y.shape), y
    if kind == 3:
        step = int(rng.choice([1, 2, -1, -3]))
        indices = np.arange(size)[::step]
        line = (Run(len(indices), int(indices[0]), step),)
        lines = index_map.changed_at(index_map.all_of(x.shape), axis, runs.joined(line))
        return index_map.selection(x.shape, lines), x.take(indices, axis)
    width, hop = (size + 1) // 2, int(rng.integers(1, 4))
    starts = np.arange(0, size - width + 1, hop)
    index = index_map.splitting(x.shape, axis, Run(len(starts), 0, hop), Run(width, 0))
    return index, x.take(starts[:, None] + np.arange(width), axis)


@pytest.mark.parametrize("seed", seeds(20))
def test_index_maps_compose_address_and_run_as_numpy_moves(seed):
    rng = np.random.default_rng(seed)
    x = np.arange(6 * 9, dtype="i4").reshape(6, 1, 9)
    index, y = random_movement(rng, x)
    for _ in range(3):
        outer, y = random_movement(rng, y)
        index = outer.after(index)
    offset, strides, breaks = index.addresses([9, 9, 1])
    assert not breaks
    np.testing.assert_array_equal(offset + np.tensordot(strides, np.indices(y.shape), 1), y)
    np.testing.assert_array_equal(reindex(x, index), y, strict=True)


def negated(x):
    return Elementwise(x.shape, x.dtype, (x,), lax.neg_p, {})


def test_the_driver_keeps_count_of_uses_and_leaves_its_input_alone():
    def private_double_negation(node, uses):
        inner = node.operands[0] if is_primitive(node, "neg") else node
        return inner.operands[0] if is_primitive(inner, "neg") and uses[inner] == 1 else None

    x = Input((3,), F32, ())
    shared = negated(x)
    graph = Graph(
        (x,), (negated(negated(negated(negated(x)))), negated(shared), shared), Target("cpu")
    )
    before = graph_text(graph)
    assert graph_text(rewrite(graph, private_double_negation)).splitlines()[1:] == [
        "%1: f32[3] = neg(%0)",
        "%2: f32[3] = neg(%1)",
        "return %0, %2, %1",
    ]
    assert graph_text(graph) == before
    with pytest.raises(dataclasses.FrozenInstanceError):
        shared.operands = ()


def beyond_the_end(x):
    return Reindex(x.shape, F32, (x,), index_map.selection(x.shape, ((Run(3, 1),),)))


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        (beyond_the_end, "its index map reaches outside its operand"),
        (lambda x: negated(dataclasses.replace(x)), "it is no input of the graph"),
        (
            lambda x: dataclasses.replace(negated(x), shape=(4,)),
            "types of the results have changed",
        ),
        (
            lambda x: dataclasses.replace(
                negated(dataclasses.replace(negated(x), shape=(4,))), shape=(3,)
            ),
            "an operand has another shape",
        ),
    ],
)
def test_the_verifier_names_the_pass_and_the_fault(broken, fault):
    def faulty_pass(graph):
        return graph.with_results([broken(*graph.inputs)])

    x = Input((3,), F32, ())
    with pytest.raises(AssertionError, match=f"after faulty_pass: .*{fault}"):
        pipeline.run([faulty_pass], Graph((x,), (x,), Target("cpu")), Dump(None))
