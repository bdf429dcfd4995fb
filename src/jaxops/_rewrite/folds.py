"""The rules that fold one neighbouring equation into a transform.

Each takes a region and a step that comes just before or just after it. It returns the region with
its transform changed to do that step too, or else the reason why it cannot, which may be empty.
"""

from collections.abc import Callable

import numpy as np

from jaxops._fourier.along_axes import MAX_RESIZED_AXES
from jaxops._fourier.fft import Kind
from jaxops._rewrite.graph import is_norm
from jaxops._rewrite.region import Region
from jaxops._rewrite.steps import Step


def _axes_at(region: Region, is_before: bool) -> list[int]:
    """The transformed axes, as the step's arrays have them."""
    axes = region.transform.axes
    return list(axes if is_before else map(region.order.index, axes))


def _named(region: Region, what: str) -> Region:
    return region._replace(folded=(*region.folded, what))


def fold_transpose(region: Region, step: Step, is_before: bool) -> Region | str:
    params = step.params
    if params.get("implementation") is not None:
        return "a transpose that names its implementation"
    permutation = tuple(
        map(int, params["permutation"] if "permutation" in params else params["axes"])
    )
    if is_before:
        region = region.changed(axes=tuple(permutation[axis] for axis in region.transform.axes))
        order = tuple(permutation[axis] for axis in region.order)
    else:
        order = tuple(region.order[axis] for axis in permutation)
    sides = region.transposed_sides | {"before" if is_before else "after"}
    region = _named(region._replace(order=order, transposed_sides=sides), "transposes")
    return fold_conjugation(region, step, is_before) if params.get("conjugate") else region


def fold_conjugation(region: Region, step: Step, is_before: bool) -> Region | str:
    """Transforming a conjugate gives the conjugate of the transform of opposite sign.

    The zeros in those two differ in sign, which decides a phase of plus or minus pi. So the
    conjugation of a complex result stays a step of its own.
    """
    if region.kind is None or step.operand.aval.dtype.kind != "c":
        return ""
    if is_before:
        region = region.changed(inverse=not region.transform.inverse)
        return _named(region._replace(owes_conjugation=not region.owes_conjugation), "conjugation")
    return region._replace(ends_conjugated=not region.ends_conjugated)


def fold_cast(region: Region, step: Step, is_before: bool) -> Region | str:
    before, after = step.operand.aval.dtype, step.result.aval.dtype
    if before == after:
        return region
    real, complex_ = (before, after) if is_before else (after, before)
    if step.operand.aval.shape != step.result.aval.shape:
        return ""
    if region.kind != Kind.COMPLEX or complex_.kind != "c" or real != np.finfo(complex_).dtype:
        return ""
    if is_before:
        return _named(region, "real input")
    return _named(region.changed(real_output=True), "the real part")


def fold_resize(region: Region, step: Step, is_before: bool) -> Region | str:
    params, old, new = step.params, step.operand.aval.shape, step.result.aval.shape
    if step.name == "slice":
        is_at_ends = all(i == 0 for i in params["start_indices"]) and all(
            stride == 1 for stride in params["strides"] or ()
        )
    elif not step.constant or (value := step.constant.exact()) is None or value != 0:
        return "padding that is not known to be zero"
    else:
        is_at_ends = all(low == gap == 0 for low, _, gap in params["padding_config"])
    axes = _axes_at(region, is_before)
    resized = [axis for axis in range(len(old)) if old[axis] != new[axis]]
    if not is_at_ends or not set(resized) <= set(axes):
        return "a pad or slice that is not at the end of a transformed axis"
    if len(axes) > MAX_RESIZED_AXES or not all(
        isinstance(old[i], int) and old[i] * new[i] > 0 for i in axes
    ):
        return ""
    for axis in resized:
        # The region keeps one extent on each side, so it cannot crop to less and pad again.
        full = region.full_extent(axes.index(axis), is_before)
        middle, outer = (new[axis], old[axis]) if is_before else (old[axis], new[axis])
        if middle < min(full, outer):
            return ""
        region = _named(region, "zero padding" if new[axis] > old[axis] else "cropping")
    return region if is_before else region.changed(out_extents=tuple(new[i] for i in axes))


def fold_factor(region: Region, step: Step, is_before: bool) -> Region | str:
    """Folds in a norm. On a half spectrum, the bins that stand for two may have their own.

    A kernel applies its scale wherever that is free. So a factor that the user wrote is left in
    place, since it may be there to keep the transform's sums from overflowing.
    """
    if step.constant is None:
        return ""
    products = (eqn for eqn in step.equations if eqn.primitive.name == step.name)
    value = step.constant.rounded() if all(map(is_norm, products)) else None
    if value is None or step.operand.aval.shape != step.result.aval.shape or value.imag.any():
        return "a factor that is not a norm"
    factors = value.real.astype(np.float64)
    if not (np.isfinite(factors) & (factors != 0)).all():
        return "a factor that is not a norm"
    factors = 1 / factors if step.name == "div" else factors
    scale, weight = float(factors.flat[0]), 1.0
    if (factors != scale).any():
        has_half = region.kind == (Kind.HALF_TO_REAL if is_before else Kind.REAL_TO_HALF)
        if not has_half or factors.size != factors.shape[_axes_at(region, is_before)[-1]]:
            return "a factor that is not a norm"
        bins, weight = np.arange(factors.size), float(factors.flat[1] / scale)
        is_interior = (bins > 0) & (2 * bins < region.transform.lengths[-1])
        if weight not in (0.5, 2) or (factors.ravel() != scale * weight**is_interior).any():
            return "a factor that is not a norm"
        region = region.changed(interior_weight=region.transform.interior_weight * weight)
    return _named(region.changed(scale=region.transform.scale * scale), "scaling")


_RULES: dict[str, Callable[[Region, Step, bool], Region | str]] = {
    "transpose": fold_transpose,
    "jaxops_transpose": fold_transpose,
    "conj": fold_conjugation,
    "convert_element_type": fold_cast,
    "real": fold_cast,
    "pad": fold_resize,
    "slice": fold_resize,
    "mul": fold_factor,
    "div": fold_factor,
}


def fold(region: Region, step: Step, is_before: bool) -> Region | str:
    context = region.equations[0].ctx
    if step.name not in _RULES or any(eqn.ctx != context for eqn in step.equations):
        return ""
    if isinstance(grown := _RULES[step.name](region, step, is_before), str):
        return grown
    if is_before:
        grown = grown._replace(source=step.operand, equations=step.equations + grown.equations)
    else:
        grown = grown._replace(result=step.result, equations=grown.equations + step.equations)
    return _settled(grown)


def _settled(region: Region) -> Region:
    """A conjugation does not change a real result."""
    if region.kind is None or not region.transform.real_output:
        return region
    return region._replace(owes_conjugation=False, ends_conjugated=False)


def fold_transform(region: Region, earlier: Region) -> Region | str:
    """Joins a transform along other axes, whose result is the region's source."""
    first, second = earlier.transform, region.transform
    if type(first) is not type(second) or set(first.axes) & set(second.axes):
        return ""
    if len(first.axes) + len(second.axes) > MAX_RESIZED_AXES:
        return ""
    last, changes = second, {}
    if region.kind is None:
        fields = ("type", "sine", "in_edges", "out_edges")
        if any(getattr(first, field) != getattr(second, field) for field in fields):
            return ""
    elif first.inverse != second.inverse or first.real_output:
        return ""
    elif first.kind == Kind.COMPLEX:
        if second.kind == Kind.HALF_TO_REAL and earlier.source.aval.dtype.kind != "c":
            return ""
    elif second.kind == Kind.COMPLEX and not second.real_output:
        # The axis with the half spectrum is listed last.
        last, changes = first, {"kind": first.kind, "interior_weight": first.interior_weight}
    else:
        return ""
    other = first if last is second else second
    for field in ("axes", "lengths", "out_extents"):
        changes[field] = getattr(other, field) + getattr(last, field)
    joined = region.changed(scale=first.scale * second.scale, **changes)._replace(
        source=earlier.source,
        equations=earlier.equations + region.equations,
        folded=earlier.folded + region.folded,
    )
    return _settled(_named(joined, "a transform along other axes"))
