"""Makes one node of a complex array's product with a real one, or its quotient by it.

Newer versions of JAX write five equations for that, through the real and imaginary parts. Those
would be stored apart, and would hide that the step is linear.
"""

from collections.abc import Callable

import jax
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Elementwise, Node, is_primitive, is_same
from jaxops._compiler.ir.rewriting import Uses, rewrite


def _on_each_part(name: str, operation: Callable[..., jax.Array]) -> Primitive:
    def lowered(z: jax.Array, x: jax.Array) -> jax.Array:
        return lax.complex(operation(z.real, x), operation(z.imag, x))

    primitive = Primitive(f"jaxops_{name}")
    primitive.def_abstract_eval(lambda z, x: z)
    mlir.register_lowering(primitive, mlir.lower_fun(lowered, multiple_results=False))
    return primitive


_PRIMITIVES = {"mul": _on_each_part("mul", lax.mul), "div": _on_each_part("div", lax.div)}


def join_real_factors(graph: Graph) -> Graph:
    return graph if graph.target.no_fusion else rewrite(graph, _on_both_parts)


def _on_both_parts(node: Node, uses: Uses) -> Node | None:
    if not is_primitive(node, "complex"):
        return None
    re, im = node.operands
    if not (is_primitive(re, *_PRIMITIVES) and is_primitive(im, name := re.primitive.name)):
        return None
    for order in (1, -1) if name == "mul" else (1,):
        (real, factor), (imag, other) = re.operands[::order], im.operands[::order]
        are_parts = is_primitive(real, "real") and is_primitive(imag, "imag")
        if are_parts and real.operands == imag.operands and is_same(factor, other):
            operands = (*real.operands, factor)
            return Elementwise(
                node.shape, node.dtype, operands, _PRIMITIVES[name], {}, eqn=node.eqn
            )
    return None
