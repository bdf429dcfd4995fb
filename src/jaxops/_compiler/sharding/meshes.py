"""The mesh axes that a program is partitioned over, and the layouts of arrays on them."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
from jax.sharding import AbstractMesh, AxisType, PartitionSpec

from jaxops._distributed.problem import Layout
from jaxops._distributed.transform import mesh_axes_of

Names = tuple[str, ...]
NO_MESH = AbstractMesh((), ())


class Given(NamedTuple):
    """What is known of the sharding of a program's input."""

    layout: Layout
    is_closed: bool = True  # If not, it may be sharded further, as its readers prefer.


@dataclasses.dataclass(frozen=True)
class Grid:
    """A mesh, of which a `shard_map` around the program may have made some axes manual."""

    mesh: Any = NO_MESH

    @functools.cached_property
    def sizes(self) -> dict[str, int]:
        """The sizes of the axes that can split an array."""
        pairs = self.mesh.shape.items()
        return {name: n for name, n in pairs if n > 1 and name not in self.mesh.manual_axes}

    @property
    def devices(self) -> int:
        return self.shards(tuple(self.sizes))

    def shards(self, names: Names) -> int:
        return math.prod(self.sizes[name] for name in names)

    def local_shape(self, shape: Sequence[int], layout: Layout) -> tuple[int, ...]:
        """An axis that its mesh axes do not divide is padded, with anything, until they do."""
        return tuple(-(-n // self.shards(names)) for n, names in zip(shape, layout, strict=True))

    def padded_shape(self, shape: Sequence[int], layout: Layout) -> tuple[int, ...]:
        pairs = zip(self.local_shape(shape, layout), layout, strict=True)
        return tuple(n * self.shards(names) for n, names in pairs)

    def has(self, mesh: Any) -> bool:
        return mesh.shape_tuple == self.mesh.shape_tuple

    def layout_of(self, spec: Any, rank: int) -> Layout:
        entries = [*spec, *[None] * (rank - len(spec))]
        return tuple(tuple(name for name in mesh_axes_of(x) if name in self.sizes) for x in entries)

    def given_by(self, sharding: Any, rank: int) -> Given | None:
        """Reads one of JAX's shardings. Returns None if it says nothing about this mesh."""
        if isinstance(sharding, jax.NamedSharding) and self.has(sharding.mesh):
            spec = sharding.spec
            is_closed = PartitionSpec.UNCONSTRAINED not in tuple(spec)
            return None if spec.unreduced else Given(self.layout_of(spec, rank), is_closed)
        return Given(((),) * rank) if getattr(sharding, "is_fully_replicated", False) else None

    def with_manual(self, names: Sequence[str]) -> "Grid":
        """Returns the grid with those axes manual too, and with all others automatic."""
        manual = {*names, *self.mesh.manual_axes}
        types = [AxisType.Manual if x in manual else AxisType.Auto for x in self.mesh.axis_names]
        return Grid(AbstractMesh(self.mesh.axis_sizes, self.mesh.axis_names, tuple(types)))


def rank_of(x: Any) -> int:
    """Returns the rank of an atom, which is 0 for a token."""
    return len(getattr(x.aval, "shape", ()))


def replicated(x: Any) -> Layout:
    return ((),) * rank_of(x)


def names_in(layout: Layout) -> set[str]:
    return {name for names in layout for name in names}


def is_coarser(first: Layout, second: Layout) -> bool:
    """Whether each shard in the first layout holds the device's shard in the second."""
    return all(new[: len(old)] == old for old, new in zip(first, second, strict=True))


def spec_of(layout: Layout) -> PartitionSpec:
    return PartitionSpec(*(names or None for names in layout))
