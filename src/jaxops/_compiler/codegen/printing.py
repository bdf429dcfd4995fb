"""Prints a plan and the programs of its kernels as text. docs/architecture.md has the form."""

import struct
from collections.abc import Iterator, Mapping

from jaxops._compiler.codegen.accesses import Access, Index
from jaxops._compiler.codegen.calls import Call
from jaxops._compiler.codegen.instructions import Output
from jaxops._compiler.codegen.kernel import Kernel, LinePhase
from jaxops._compiler.codegen.pointwise import Loop
from jaxops._compiler.ir.nodes import Node
from jaxops._compiler.ir.printing import index_text, names_of, node_text, type_text
from jaxops._compiler.schedule.plan import Plan


def plan_text(plan: Plan, calls: Mapping[Kernel, Call]) -> str:
    """Returns the tasks in order, with the nodes that each call computes indented below it."""
    names, lines = names_of(plan.graph), []
    for task in plan.tasks:
        if not isinstance(task, Kernel):
            lines.append(node_text(task, names, with_source=True))
        elif call := calls.get(task):
            lines.append(_heading(call, names))
            inside = {x for k in call.chain.kernels for x in (*k.absorbed, *k.group.nodes)}
            pending = list(inside)
            for node in pending:  # The views and constants that it reads are shown too.
                pending += (
                    new := {x for x in node.operands if x not in call.chain.operands} - inside
                )
                inside |= new
            lines += (f"    {node_text(x, names, with_source=True)}" for x in names if x in inside)
    return "\n".join([*lines, f"return {', '.join(names[x] for x in plan.graph.results)}"])


def _heading(call: Call, names: Mapping[Node, str]) -> str:
    chain = call.chain
    operands, results = ([names[x] for x in nodes] for nodes in (chain.operands, chain.results))
    text = f"{', '.join(results)} = kernel {call.name}({', '.join(operands)})"
    pairs = ((i, j) for i, j in call.aliases.items() if i < len(operands))
    remarks = [f"{results[j]} overwrites {operands[i]}" for i, j in pairs]
    for x, part in call.slices.items():
        remarks.append(f"{names[x]} lies in {names[part.stack]}[{names[part.index]}]")
    return f"{text}  # {'; '.join(remarks)}" if remarks else text


def kernel_text(call: Call, plan: Plan) -> str:
    chain, names = call.chain, names_of(plan.graph)
    arrays = [
        *zip(chain.operands, call.operands, strict=False),
        *zip(chain.results, call.results, strict=False),
    ]
    lines = [
        _heading(call, names),
        *(f"{names[x]}: {type_text(x)}, in memory as {type_text(y)}" for x, y in arrays),
        *(f"{names[x]}: {type_text(x)}, in scratch memory" for x in chain.scratch),
    ]
    sections = [line for kernel in chain.kernels for line in _section_lines(kernel, names)]
    if chain.scratch:
        lines.append(f"for each chunk along axes {list(chain.chunk_axes)}:")
    return "\n".join(lines + ["  " * bool(chain.scratch) + line for line in sections])


def _section_lines(kernel: Kernel, names: Mapping[Node, str]) -> Iterator[str]:
    domain = kernel.group.domain
    yield f"for each line along axis {domain.axis} of {list(domain.batch)}, in {domain.precision}:"
    for number, phase in enumerate(kernel.phases):
        if kernel.repeated and number == kernel.repeated.start:
            yield f"  for i{kernel.serial_axis} in the {kernel.span} slices of each total:"
        indent = "    " if number in kernel.repeated else "  "
        if isinstance(phase, LinePhase):
            yield f"{indent}in buffer{phase.buffer}: {node_text(phase.node, names)}"
        else:
            yield f"{indent}for i{domain.axis} in range({phase.points}):"
            yield from (f"{indent}  {line}" for line in _loop_lines(phase, names))


def _loop_lines(loop: Loop, names: Mapping[Node, str]) -> Iterator[str]:
    values: dict[Output, str] = {}
    for (name, inputs, detail), outputs in loop.instructions:
        values.update({x: f"v{len(values) + i}" for i, x in enumerate(outputs)})
        arguments = [values[x] for x in inputs]
        if isinstance(detail, Access):
            place = (
                names.get(detail.node, "total")
                + index_text(detail.elements)
                + ".imag" * detail.part
            )
            arguments.append(
                place if detail.buffer is None else f"buffer{detail.buffer} as {place}"
            )
        elif isinstance(detail, Index):
            arguments.append(f"{index_text(detail.elements)}[{detail.axis}]")
        elif name == "constant_integer":
            arguments.append(str(detail))
        elif detail is not None:
            arguments.append(repr(struct.unpack("d", struct.pack("q", detail))[0]))
        call = f"{name}({', '.join(arguments)})"
        yield f"{', '.join(values[x] for x in outputs)} = {call}" if outputs else call
