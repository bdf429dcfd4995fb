"""Every pass of the compiler, in the order in which they run. `JAXOPS_DISABLE` takes their names.

    jaxpr -> regions -> bands -> FRONTEND -> clusters -> import -> FOLDING -> LOWERING -> kernels

driver.py takes each jaxpr of a program through those steps.
"""

from collections.abc import Callable, Sequence

from jaxops._compiler import debugging
from jaxops._compiler.debugging import Dump
from jaxops._compiler.frontend.convolutions import convolve_by_fft
from jaxops._compiler.frontend.cosines import recognise_cosines
from jaxops._compiler.frontend.index_tables import tabulate_indices
from jaxops._compiler.frontend.simplifying import simplify_equations
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.printing import graph_text
from jaxops._compiler.ir.verifying import verify
from jaxops._compiler.passes.chirps import decompose_chirps
from jaxops._compiler.passes.components import unroll_components
from jaxops._compiler.passes.convolutions.blocking import block_convolutions
from jaxops._compiler.passes.convolutions.resizing import resize_convolutions
from jaxops._compiler.passes.cropping import absorb_cropping
from jaxops._compiler.passes.duplicates import merge_duplicates
from jaxops._compiler.passes.exchanges import pack_in_kernels
from jaxops._compiler.passes.extremes import keep_extremes_exact
from jaxops._compiler.passes.folding import fold_neighbours
from jaxops._compiler.passes.half_spectra import halve_spectra
from jaxops._compiler.passes.layouts import cast_after_broadcasts, move_layout_changes
from jaxops._compiler.passes.linearity import sum_before_transforms
from jaxops._compiler.passes.long_lines.splitting import split_long_lines
from jaxops._compiler.passes.magnitudes import simplify_magnitudes
from jaxops._compiler.passes.overlap_adds import recognise_overlap_adds
from jaxops._compiler.passes.padding import absorb_padding
from jaxops._compiler.passes.products import expand_products, order_matrix_operands
from jaxops._compiler.passes.real_factors import join_real_factors
from jaxops._compiler.passes.stfts import decompose_stfts
from jaxops._compiler.passes.transposes import cancel_transposes
from jaxops._compiler.passes.unfused import (
    leave_slow_steps,
    leave_slow_transforms,
    leave_slow_transposes,
    leave_unfusable_transforms,
)
from jaxops._compiler.passes.unit_axes import drop_unit_axes

Pass = Callable[[Graph], Graph]

# These steps edit a jaxpr before it is imported. Each replaces an idiom of JAX's.
FRONTEND = (simplify_equations, recognise_cosines, convolve_by_fft, tabulate_indices)

# These passes make each transform take over what it can of its neighbours, fused or not.
FOLDING: Sequence[Pass] = (
    # The movement that makes up an overlap-add is matched as it was written.
    recognise_overlap_adds,
    # Everything else that JAX writes around an FFT lies between two transposes.
    cancel_transposes,
    # Norms and casts go before selections, so that they do not count as steps on padding.
    fold_neighbours,
    # Equal transforms have lost the transposes by which they differed.
    merge_duplicates,
    # Any pass from here on may compute a step twice.
    keep_extremes_exact,
    # The gradient of a magnitude is matched as JAX wrote it, before selections move through it.
    simplify_magnitudes,
    # An STFT's transform must be in view for a crop of its spectra to reach it.
    decompose_stfts,
    # Padding goes before cropping, since padding along a batch axis moves behind a transform.
    absorb_padding,
    absorb_cropping,
    # With the selections gone, more casts, conjugations and transforms stand side by side.
    fold_neighbours,
    # The passes above know the parts of a complex number, and not the joined node.
    join_real_factors,
    # Transforms are compared once they have absorbed all that they can.
    merge_duplicates,
    sum_before_transforms,
    # A sum of real parts has become the real part of one transform by now.
    halve_spectra,
    # A convolution shows only once its transforms have absorbed their padding and their crops.
    block_convolutions,
    resize_convolutions,
)

# These passes decide which transforms may go into kernels. The others become plain calls.
SELECTING: Sequence[Pass] = (leave_unfusable_transforms, leave_slow_transforms)

# A loop's body is unrolled at this point. These passes then prepare the graph for the scheduler.
LOWERING: Sequence[Pass] = (
    # A contraction becomes a sum along an axis, which may then turn out to be one of components.
    expand_products,
    unroll_components,
    # A split compares the axes of neighbours, so those must not differ by axes of size 1.
    drop_unit_axes,
    move_layout_changes,
    # A transpose that has moved up to a matrix product may now cancel against the product's own.
    order_matrix_operands,
    # The passes above look for factors that are broadcasts.
    cast_after_broadcasts,
    # The program's transposes are judged before a split adds one of its own, which must fuse.
    leave_slow_transposes,
    # The transforms within a chirp may be long ones.
    decompose_chirps,
    split_long_lines,
    # An exchange is packed along the axes that its neighbours have ended up with.
    pack_in_kernels,
    # The cost model comes last, so that it sees every step that the kernels would run.
    leave_slow_steps,
)

# The switches of the optimisations that follow those passes, in the order in which they apply.
_LATER_SWITCHES = (
    "load_gathers",
    "fuse_reductions",
    "recompute",
    "pointwise_kernels",
    "chain_kernels",
    "choose_layouts",
    "work_in_place",
    "slice_in_place",
    "place_movement",
)
# Kernels would fail or be wrong without these passes, so they cannot be turned off.
_REQUIRED = (keep_extremes_exact, leave_unfusable_transforms)


def switches() -> list[str]:
    """Returns the names that `JAXOPS_DISABLE` takes, in the order in which they apply."""
    early, late = (
        dict.fromkeys(step.__name__ for step in steps if step not in _REQUIRED)
        for steps in ((*FRONTEND, *FOLDING, *SELECTING), LOWERING)
    )
    bands = "skip_zeros", "leave_slow_sweeps"
    return ["partition", *bands, *early, "fusion", "unroll_loops", *late, *_LATER_SWITCHES, "all"]


def check_switches() -> None:
    if unknown := sorted(debugging.disabled() - set(switches())):
        raise ValueError(
            f"JAXOPS_DISABLE: there is no pass {unknown[0]!r} to turn off; the names are "
            + ", ".join(switches())
        )


def run(passes: Sequence[Pass], graph: Graph, dump: Dump) -> Graph:
    for step in passes:
        if debugging.is_enabled(step.__name__):
            graph = checked(step(graph), graph, step.__name__, dump)
    return graph


def checked(graph: Graph, before: Graph, name: str, dump: Dump) -> Graph:
    """Dumps the graph that a step has made, and verifies it if that was asked for."""
    dump.write(f"{name}.txt", lambda: graph_text(graph, with_sources=True))
    if debugging.verifies():
        verify(graph, before, name)
    return graph
