"""Takes a cluster through all the stages, to a list of kernels and of nodes for XLA."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from jax.extend.core import Jaxpr, Var

from jaxops._rewrite.constants import Constants
from jaxops._rewrite.fusion import recomputing
from jaxops._rewrite.fusion.cropping import absorb_cropping
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.grouping import Group, Grouping, Lines
from jaxops._rewrite.fusion.kernel import Kernel
from jaxops._rewrite.fusion.long_lines import leave_plain, split_long_lines
from jaxops._rewrite.fusion.nodes import Node, Residual, in_order, users_of
from jaxops._rewrite.fusion.padding import absorb_padding
from jaxops._rewrite.fusion.reading import read
from jaxops._rewrite.fusion.squeezing import drop_unit_axes
from jaxops._rewrite.fusion.stfts import open_stfts


class Plan:
    def __init__(
        self,
        jaxpr: Jaxpr,
        constants: Constants,
        residuals: Container[Var],
        device: Device,
        limits: Mapping[Lines, int],
    ) -> None:
        self.device = device
        self.operands = [
            (Residual if x in residuals else Node)(x.aval.shape, x.aval.dtype, ())
            for x in jaxpr.invars
        ]
        results = read(jaxpr, self.operands, constants, device)
        results = leave_plain(open_stfts(results, device), device)
        results = drop_unit_axes(absorb_cropping(absorb_padding(results)))
        results = split_long_lines(results, device)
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
        computed = recomputing.without_an_owner(order, list(groups), grouping, self.users)
        # On the CPU, a step costs too much of a trip through memory to be done twice.
        for group in groups if device.is_gpu else ():
            computed.update(recomputing.of_group(group, grouping, self.users))

        # Backwards, since what a kernel stores depends on what later ones load.
        in_rounds: list[Group | Node] = [*groups, *(x for x in order if x not in grouping.owners)]
        in_rounds.sort(key=lambda x: x.round if isinstance(x, Group) else grouping.rounds[x])
        needed = set(self.results)
        self.tasks: list[Kernel | Node] = []
        for item in reversed(in_rounds):
            if isinstance(item, Group):
                # Later kernels may load none of its results, as for `(a + 1j * b).imag`.
                if not (stored := [x for x in item.nodes if x in needed]):
                    continue
                item.nodes = _ancestors(stored, item.nodes)
                self.tasks.append(Kernel(item, stored, computed, grouping.owners, device))
            elif item in needed:
                self.tasks.append(item)
            else:
                continue
            needed.update(self.tasks[-1].operands)
        self.tasks.reverse()

    @property
    def kernels(self) -> list[Kernel]:
        return [task for task in self.tasks if isinstance(task, Kernel)]


def _ancestors(results: Sequence[Node], order: Sequence[Node]) -> list[Node]:
    """Those in `order` that the results are, or are computed from."""
    needed = set(results)
    for node in reversed(order):
        needed.update(node.operands if node in needed else ())
    return [x for x in order if x in needed]
