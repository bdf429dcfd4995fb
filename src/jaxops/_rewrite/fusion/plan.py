"""Takes a cluster through all the stages, to a list of kernels and of nodes for XLA."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from jax.extend.core import Jaxpr

from jaxops._rewrite.fusion.cropping import absorb_cropping
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.grouping import Group, Grouping, Lines
from jaxops._rewrite.fusion.kernel import Kernel, levels_of
from jaxops._rewrite.fusion.nodes import AxisTransform, Node, Selected, in_order, users_of
from jaxops._rewrite.fusion.padding import absorb_padding
from jaxops._rewrite.fusion.reading import Expand, read
from jaxops._rewrite.fusion.squeezing import drop_unit_axes

# A longer chain of steps that several maps need is computed once, by XLA.
_MAX_REPEATED_DEPTH = 10


class Plan:
    def __init__(
        self,
        jaxpr: Jaxpr,
        expand: Expand,
        values: Sequence[Any],
        device: Device,
        limits: Mapping[Lines, int],
    ) -> None:
        self.device = device
        self.operands = [Node(x.aval.shape, x.aval.dtype, ()) for x in jaxpr.invars]
        results = read(jaxpr, self.operands, expand, device, values)
        results = drop_unit_axes(absorb_cropping(absorb_padding(results)))
        self.grouping = grouping = Grouping(results, device, limits)
        self.results = grouping.results
        order = in_order(self.results)
        self.users = users_of(order)

        groups: dict[Group, list[Node]] = defaultdict(list)
        for node in order:
            if node in grouping.owners:
                groups[grouping.owners[node]].append(node)
        for group, nodes in groups.items():
            group.nodes = nodes
        computed = self._computed_in_kernels(order, list(groups))

        # Backwards, since what a kernel stores depends on what later ones load.
        in_rounds: list[Group | Node] = [*groups, *(x for x in order if x not in grouping.owners)]
        in_rounds.sort(key=lambda x: x.round if isinstance(x, Group) else grouping.rounds[x])
        needed = set(self.results)
        self.tasks: list[Kernel | Node] = []
        for item in reversed(in_rounds):
            if isinstance(item, Group):
                task = Kernel(
                    item, [x for x in item.nodes if x in needed], computed.__contains__, device
                )
                self.tasks.append(task)
            elif item in needed:
                self.tasks.append(item)
            else:
                continue
            needed.update(self.tasks[-1].operands)
        self.tasks.reverse()

    @property
    def kernels(self) -> list[Kernel]:
        return [task for task in self.tasks if isinstance(task, Kernel)]

    def _computed_in_kernels(self, order: Sequence[Node], groups: Sequence[Group]) -> set[Node]:
        """The nodes without an owner that each kernel which needs them computes for itself."""
        grouping, results = self.grouping, set(self.results)
        # The maps that need each node, as far as it takes to tell one from several.
        maps: dict[Node, set[tuple[Group, int]]] = {}
        for group in groups:
            for node, level in levels_of(group).items():
                maps[node] = {(group, level - isinstance(node, AxisTransform))}
        candidates = []
        for node in reversed(order):
            users = self.users[node]
            is_in_memory = node in results or not all(
                y in grouping.owners or grouping.is_fusable(y) for y in users
            )
            if node not in grouping.owners and grouping.is_fusable(node) and not is_in_memory:
                maps[node] = set([*{key for y in users for key in maps.get(y, ())}][:2])
                candidates.append(node)

        depths: dict[Node, int] = {}
        shifted: set[Node] = set()  # Those with a selection beneath them.
        for node in reversed(candidates):
            depth = 1 + max(depths.get(x, 0) for x in node.operands)
            is_shifted = isinstance(node, Selected) or bool(shifted.intersection(node.operands))
            # Selections of selections would compute the same point again and again.
            is_nested = is_shifted and len(self.users[node]) > 1 and depth > 2
            if not is_nested and (depth <= _MAX_REPEATED_DEPTH or len(maps[node]) < 2):
                depths[node] = depth
                shifted.update([node] * is_shifted)
        return set(depths)
