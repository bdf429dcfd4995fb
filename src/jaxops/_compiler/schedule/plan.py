"""Turns a grouped graph into a list of tasks: kernels, and single nodes that XLA computes."""

from collections import defaultdict
from collections.abc import Sequence

from jaxops._compiler import debugging
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Node
from jaxops._compiler.schedule import recomputing
from jaxops._compiler.schedule.grouping import Grouping, Limits
from jaxops._compiler.schedule.groups import Group


class Plan:
    def __init__(self, graph: Graph, limits: Limits) -> None:
        grouping = Grouping(graph, limits)
        self.graph, self.owners, self.levels = grouping.graph, grouping.owners, grouping.levels
        groups: dict[Group, list[Node]] = defaultdict(list)
        for node in self.graph.nodes:
            if node in self.owners:
                groups[self.owners[node]].append(node)
        for group, nodes in groups.items():
            group.nodes = nodes
        computed = recomputing.without_an_owner(list(groups), grouping)
        # On the CPU, a step costs too much of a trip through memory to be done twice.
        for group in groups if graph.target.is_gpu and debugging.is_enabled("recompute") else ():
            computed.update(recomputing.of_group(group, grouping))

        items: list[Group | Node] = [
            *groups,
            *(x for x in self.graph.nodes if x not in self.owners),
        ]
        items.sort(key=lambda x: x.level if isinstance(x, Group) else self.levels[x])
        needed = set(self.graph.results)
        self.tasks: list[Kernel | Node] = []  # In an order that they can run in.
        # What a kernel stores depends on what later tasks load, so the last one is made first.
        for item in reversed(items):
            if isinstance(item, Group):
                # Later kernels may load none of a group's results, as for `(a + 1j * b).imag`.
                if not (stored := [x for x in item.nodes if x in needed]):
                    continue
                item.nodes = _ancestors(stored, item.nodes)
                self.tasks.append(Kernel(item, stored, computed, self.owners, graph.target))
            elif item in needed:
                self.tasks.append(item)
            else:
                continue
            needed.update(self.tasks[-1].operands)
        self.tasks.reverse()
        self.kernels = [task for task in self.tasks if isinstance(task, Kernel)]
        # The tasks that read each array. None stands for whatever follows the cluster.
        self.readers: dict[Node, list[Kernel | Node | None]] = defaultdict(list)
        for task in self.tasks:
            for x in task.operands:
                self.readers[x].append(task)
        for x in self.graph.results:
            self.readers[x].append(None)


def _ancestors(results: Sequence[Node], order: Sequence[Node]) -> list[Node]:
    """Returns the nodes of `order` that are among the results, or that those are computed from."""
    needed = set(results)
    for node in reversed(order):
        needed.update(node.operands if node in needed else ())
    return [x for x in order if x in needed]
