"""Turns a grouped graph into a list of tasks: kernels, and single nodes that XLA computes."""

from collections import defaultdict
from collections.abc import Sequence

from jaxops._compiler import debugging
from jaxops._compiler.codegen.elementwise import DOUBLE, SINGLE, fits
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Elementwise, Node
from jaxops._compiler.schedule import costs, recomputing
from jaxops._compiler.schedule.grouping import Grouping, Limits
from jaxops._compiler.schedule.groups import Domain, Group

_MAX_RANK, _MAX_POINTWISE_STEPS = 8, 200  # The limits of a kernel without a transform.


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
                self.tasks.append(self._pointwise_kernel(item, needed) or item)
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

    def _pointwise_kernel(self, root: Node, needed: set[Node]) -> Kernel | None:
        """Returns a kernel without a transform for the node, if XLA would compute it more slowly."""
        target = self.graph.target
        if target.is_gpu or target.no_fusion or not debugging.is_enabled("pointwise_kernels"):
            return None
        if not (isinstance(root, Elementwise) and root.eqn and 0 < root.ndim <= _MAX_RANK):
            return None
        precision = DOUBLE if not fits(root, SINGLE) else SINGLE
        steps = [root]
        for node in steps:
            if not fits(node, precision) or len(steps) > _MAX_POINTWISE_STEPS:
                return None
            operands = (x for x in dict.fromkeys(node.operands) if isinstance(x, Elementwise))
            steps += [x for x in operands if not (x in steps or x in needed or x in self.owners)]
        if not costs.beats_xla(steps):
            return None
        domain = Domain(root.ndim - 1, (*root.shape[:-1], 1), precision)
        return Kernel(Group(domain, self.levels[root], [root]), [root], steps, self.owners, target)


def _ancestors(results: Sequence[Node], order: Sequence[Node]) -> list[Node]:
    """Returns the nodes of `order` that are among the results, or that those are computed from."""
    needed = set(results)
    for node in reversed(order):
        needed.update(node.operands if node in needed else ())
    return [x for x in order if x in needed]
