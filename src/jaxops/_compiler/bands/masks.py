"""Works out the values that depend only on which diagonal they are on, such as a band's mask."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn

from jaxops._compiler.bands.matrix import Matrix, key_of
from jaxops._compiler.bands.views import viewed
from jaxops._compiler.frontend.constants import Constants

Affine = np.ndarray  # The three integers (a, b, c) of a value that equals a * row + b * column + c.

COMPARISONS: dict[str, Callable[..., Any]] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_SAME = dict.fromkeys(("convert_element_type", "copy", "stop_gradient"), lambda x: x)
_LINEAR: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "neg": np.negative,
    **_SAME,
}
_LOGIC = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor, "not": np.logical_not}
_EXACT: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    **_LINEAR,
    "abs": np.abs,
    "max": np.maximum,
    "min": np.minimum,
    "mul": np.multiply,
    "rem": np.fmod,
    "select_n": lambda which, *cases: np.choose(which.astype(int), cases, mode="clip"),
    "square": np.square,
}
_MAX_DEPTH = 16


class Masks:
    def __init__(self, producer: Callable[[Any], JaxprEqn | None], constants: Constants) -> None:
        self._producer, self._constants = producer, constants
        self._profiles: dict[Any, np.ndarray | None] = {}
        self._forms: dict[Any, Affine | None] = {}

    def uniform(self, atom: Any) -> Any:
        """Returns the one value that all elements are known to have, or None."""
        eqn = self._producer(atom)
        # The derivative of a scatter selects among its operands and zeros, which may all be zeros.
        is_selection = eqn and eqn.primitive.name == "select_n"
        if eqn and is_selection and all(self._constant(x) == 0 for x in eqn.invars[1:]):
            return self._constant(eqn.invars[1])
        return self._constant(atom)

    def _constant(self, atom: Any) -> Any:
        value = self._constants.exact(atom, limit=1)
        return value.reshape(())[()] if value is not None and value.size == 1 else None

    def profile(self, m: Matrix, depth: int = 0) -> np.ndarray | None:
        """Returns each diagonal's value as float64, if it has a real one that is known exactly."""
        if (key := key_of(m)) not in self._profiles:
            self._profiles[key] = self._profile(m, depth + 1) if depth < _MAX_DEPTH else None
        return self._profiles[key]

    def _profile(self, m: Matrix, depth: int) -> np.ndarray | None:
        if (value := self.uniform(m.atom)) is not None:
            is_held = value.imag == 0 and float(value.real) < 2**53
            return np.broadcast_to(np.float64(value.real), m.offsets.shape) if is_held else None
        if (values := _along_diagonals(self._affine(m, depth), m)) is not None:
            return values
        if not all(m.varies) or (eqn := self._producer(m.atom)) is None:
            return None
        if inner := viewed(eqn, m):
            return self.profile(inner, depth)
        name = eqn.primitive.name
        if name in COMPARISONS:
            left, right = (self._affine(m.at(x), depth) for x in eqn.invars)
            difference = None if left is None or right is None else left - right
            if (values := _along_diagonals(difference, m)) is not None:
                return COMPARISONS[name](values, 0).astype(np.float64)
        function: Any = _LOGIC.get(name) if m.atom.aval.dtype == bool else None
        is_square = name == "integer_pow" and eqn.params["y"] == 2
        if not (function := function or _EXACT.get("square" if is_square else name)):
            return None
        operands = [self.profile(m.at(x), depth) for x in eqn.invars]
        if any(x is None for x in operands):
            return None
        with np.errstate(all="ignore"):
            values = function(*operands).astype(np.float64)
        return values if _holds(m.atom.aval.dtype, values) else None

    def _affine(self, m: Matrix, depth: int) -> Affine | None:
        if (key := key_of(m)) not in self._forms:
            form = self._form(m, depth + 1) if depth < _MAX_DEPTH else None
            corners = [[i, j, 1] for i in (0, m.rows - 1) for j in (0, m.columns - 1)]
            is_exact = form is not None and _holds(m.atom.aval.dtype, np.dot(corners, form))
            self._forms[key] = form if is_exact else None
        return self._forms[key]

    def _form(self, m: Matrix, depth: int) -> Affine | None:
        if m.atom.aval.dtype.kind not in "iuf":
            return None
        value = self._constants.exact(m.atom, limit=max(m.rows, m.columns))
        if value is not None and value.size in (1, *value.shape):
            return _progression(value, m)
        if (eqn := self._producer(m.atom)) is None:
            return None
        if inner := viewed(eqn, m):
            return self._affine(inner, depth)
        if eqn.primitive.name not in _LINEAR:
            return None
        forms = [self._affine(m.at(x), depth) for x in eqn.invars]
        return None if any(x is None for x in forms) else _LINEAR[eqn.primitive.name](*forms)


def _along_diagonals(form: Affine | None, m: Matrix) -> np.ndarray | None:
    if form is None or form[0] != -form[1]:
        return None
    return (form[1] * m.offsets + form[2]).astype(np.float64)


def _progression(value: np.ndarray, m: Matrix) -> Affine | None:
    """Returns the form of a constant that varies along one axis at most, by equal whole steps."""
    line = value.ravel().astype(np.float64)
    if not (_are_whole(line) and (abs(line) < 2**31).all()):
        return None
    step = line[min(1, line.size - 1)] - line[0]
    along = [axis is not None and value.shape[axis] > 1 for axis in m.axes]
    if (np.diff(line) != step).any() or (step and not any(along)):
        return None
    return np.array([step * along[0], step * along[1], line[0]], np.int64)


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all())


def _holds(dtype: Any, values: np.ndarray) -> bool:
    """Whether the values are whole, and the dtype holds every whole number in their range."""
    if dtype == np.bool_:
        lowest, highest = 0, 1
    elif jnp.issubdtype(dtype, np.integer):
        lowest, highest = max(jnp.iinfo(dtype).min, -(2**52)), min(jnp.iinfo(dtype).max, 2**52)
    else:
        lowest, highest = -(2 ** jnp.finfo(dtype).nmant), 2 ** jnp.finfo(dtype).nmant
    return _are_whole(values) and lowest <= values.min() and values.max() <= highest
