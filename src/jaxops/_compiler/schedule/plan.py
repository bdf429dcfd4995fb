"""Turns a grouped graph into a list of tasks: kernels, and single nodes that XLA computes."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Container, Sequence

from jaxops._compiler import debugging
from jaxops._compiler.codegen.elementwise import DOUBLE, SINGLE, fits
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import changed_at
from jaxops._compiler.ir.nodes import Elementwise, Node, is_primitive
from jaxops._compiler.schedule import costs, recomputing
from jaxops._compiler.schedule.grouping import grouped
from jaxops._compiler.schedule.groups import Domain, Group
from jaxops._compiler.schedule.legality import is_fusable, is_step, writes_a_slice
from jaxops._compiler.schedule.ownership import Limits, Ownership

_MAX_RANK, _MAX_POINTWISE_STEPS = 8, 200  # The limits of a kernel without a transform.
_PARTS = ("real", "imag")


class Plan:
    def __init__(self, graph: Graph, limits: Limits) -> None:
        ownership = Ownership(limits)
        self.graph = grouped(graph, ownership)
        self.owners = self._grouped = ownership.owners
        self.levels = ownership.levels
        groups: dict[Group, list[Node]] = defaultdict(list)
        for node in self.graph.nodes:
            if node in self.owners:
                groups[self.owners[node]].append(node)
        for group, nodes in groups.items():
            group.nodes = nodes
        computed = recomputing.without_an_owner(list(groups), self.graph)
        for group in groups if debugging.is_enabled("recompute") else ():
            computed.update(recomputing.of_group(group, self.graph))

        items: list[Group | Node] = [
            *groups,
            *(x for x in self.graph.nodes if x not in self.owners),
        ]
        # What no kernel waits for comes last, so that a kernel may yet store its operands.
        indices = (x.operands[2] for x in self.graph.nodes if writes_a_slice(x))
        awaited = set(_ancestors([*self.owners, *indices], self.graph.nodes))
        levels = {x: self.levels[x] if x in awaited else math.inf for x in self.graph.nodes}
        items.sort(key=lambda x: x.level if isinstance(x, Group) else levels[x])
        first_reads = _first_reads(items, computed, self.owners)
        self.tasks: list[Kernel | Node] = []  # In an order that they can run in.
        while early := self._make_tasks(items, computed, first_reads):
            first_reads = {x: group for x, group in first_reads.items() if x not in early}
            for group, nodes in groups.items():
                group.nodes = nodes
        self.kernels = [task for task in self.tasks if isinstance(task, Kernel)]
        self.positions = {task: position for position, task in enumerate(self.tasks)}
        self.makers = {x: kernel for kernel in self.kernels for x in kernel.results}
        assert len(self.makers) == sum(len(kernel.results) for kernel in self.kernels)
        assert self.makers.keys().isdisjoint(self.tasks)
        # The tasks that read each array. None stands for whatever follows the cluster.
        self.readers: dict[Node, list[Kernel | Node | None]] = defaultdict(list)
        for task in self.tasks:
            for x in task.operands:
                self.readers[x].append(task)
        for x in self.graph.results:
            self.readers[x].append(None)

    def _make_tasks(
        self, items: Sequence[Group | Node], computed: set[Node], first_reads: dict[Node, Group]
    ) -> set[Node]:
        """Lists the tasks. A step that later tasks load too is stored by its first kernel.

        Returns:
            The steps that an earlier task turned out to need. The list is void if there are any,
            since an array must have one maker, which decides its layout.
        """
        needed, adopted = set(self.graph.results), defaultdict(list)
        for x, group in first_reads.items():
            adopted[group].append(x)
        self.tasks, self.owners = [], dict(self._grouped)
        # What a kernel stores depends on what later tasks load, so the last one is made first.
        for item in reversed(items):
            if isinstance(item, Group):
                # XLA recomputes the group's last steps too, if only its own tasks need them.
                for x in reversed(item.nodes):
                    if x in needed and x in computed and not self._is_loaded(x):
                        needed.remove(x)
                        needed.update(x.operands)
                        self.tasks.append(x)
                # Later kernels may load none of a group's results, as for `(a + 1j * b).imag`.
                if not (stored := [x for x in item.nodes if x in needed]):
                    continue
                steps = [x for x in adopted[item] if x in needed]
                needed.difference_update(steps)
                self.owners.update(dict.fromkeys(steps, item))
                item.nodes, stored = steps + _ancestors(stored, item.nodes), steps + stored
                self.tasks.append(Kernel(item, stored, computed, self.owners, self.graph.target))
            elif item in needed:
                self.tasks.append(self._pointwise_kernel(item, computed, needed) or item)
            else:
                continue
            needed.update(self.tasks[-1].operands)
        self.tasks.reverse()
        return {x for x in first_reads if x in self.owners and x in needed}

    def _is_loaded(self, x: Node) -> bool:
        return any(isinstance(task, Kernel) and x in task.operands for task in self.tasks)

    def _pointwise_kernel(
        self, root: Node, computed: set[Node], needed: set[Node]
    ) -> Kernel | None:
        """Returns a kernel without a transform for the node, if XLA would be slower."""
        target, users = self.graph.target, self.graph.users
        if target.is_gpu or target.no_fusion or not debugging.is_enabled("pointwise_kernels"):
            return None
        if not (isinstance(root, Elementwise) and root.eqn and 0 < root.ndim <= _MAX_RANK):
            return None
        if not fits(root, precision := SINGLE if fits(root, SINGLE) else DOUBLE):
            return None
        # One kernel for a complex number serves both of its parts.
        siblings = users[root.operands[0]]
        if is_primitive(root, *_PARTS) and sum(is_primitive(x, *_PARTS) for x in siblings) > 1:
            return None
        steps: list[Node] = [root]
        for node in steps:
            if len(steps) > _MAX_POINTWISE_STEPS:
                return None
            for x in node.operands:
                # XLA would be slow on the real steps that it was left, too, beside complex ones.
                is_own = x in computed or (is_step(x) and x.unfused and len(users[x]) == 1)
                is_fit = not isinstance(x, Elementwise) or fits(x, precision)
                steps += [x] * bool(is_own and is_fit and x not in steps and x not in needed)
        if not costs.beats_xla(steps):
            return None
        domain = Domain(root.ndim - 1, (*root.shape[:-1], 1), precision)
        return Kernel(Group(domain, self.levels[root], [root]), [root], steps, self.owners, target)


def _first_reads(
    items: Sequence[Group | Node], computed: Container[Node], owned: Container[Node]
) -> dict[Node, Group]:
    """Returns the steps that a group is the first to load, and could compute instead."""
    first: dict[Node, Group] = {}
    seen: set[Node] = set()
    for group in (item for item in items if isinstance(item, Group)):
        axis, batch, precision = dataclasses.astuple(group.domain)
        pending = list(group.nodes)
        for x in (x for node in pending for x in node.operands):
            if x in seen or x in owned:
                continue
            seen.add(x)
            if x in computed:
                pending.append(x)
                continue
            is_alike = x.ndim > axis and changed_at(x.shape, axis, 1) == batch
            if is_alike and isinstance(x, Elementwise) and is_fusable(x) and fits(x, precision):
                first[x] = group
    return first


def _ancestors(results: Sequence[Node], order: Sequence[Node]) -> list[Node]:
    """Returns the nodes of `order` that are among the results, or that those are computed from."""
    needed = set(results)
    for node in reversed(order):
        needed.update(node.operands if node in needed else ())
    return [x for x in order if x in needed]
