"""Traces a function for the arguments of a call, and runs the trace as a marked call."""

import copy
import dataclasses
import functools
import operator
import types
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import ClosedJaxpr

from jaxops._accelerate import fingerprints, references, side_effects
from jaxops._accelerate.skeleton import Skeleton, Split, is_array
from jaxops._compiler.frontend.preparing import prepared
from jaxops._core import versions
from jaxops._core.marks import Mark, marked

Function = Callable[..., Any]


class Trace(NamedTuple):
    jaxpr: Any  # A closed jaxpr, from the arrays among the arguments to those of the outcome.
    outcome: Skeleton  # The function's result, and the changes that it makes.
    keeps_statics: bool  # Whether the arguments still have their structure and static values.
    reference: Callable[[], Any]  # A weak reference to JAX's own trace object.


def name_of(f: Function) -> str:
    return getattr(f, "__name__", type(f).__name__)


def unbound(f: Function) -> tuple[Function, tuple[Any, ...]]:
    """Makes arguments of the Flax NNX modules that `f` is, is a method of, or is a partial with.

    Flax lets only the trace that made a module change it, and that is true of an argument's copy.
    """
    function: Function = operator.call
    bound: tuple[Any, ...] = (f,)
    if isinstance(f, types.MethodType):
        function, bound = f.__func__, (f.__self__,)
    elif isinstance(f, functools.partial):
        function, bound = functools.partial(f.func, **f.keywords), f.args
    return (function, bound) if any(map(_is_flax_module, bound)) else (f, ())


def _is_flax_module(x: Any) -> bool:
    is_flax = any(base.__module__.startswith("flax.nnx") for base in type(x).__mro__)
    return is_flax and not jax.tree_util.all_leaves([x])


def trace(f: Function, name: str, arguments: Skeleton, arrays: Sequence[Any]) -> Trace:
    found = []

    def on_arrays(*tracers: Any) -> list[Any]:
        tree, containers = arguments.filled(tracers)
        copies = side_effects.Copies(containers, arguments.statics)
        result = f(*tree[0], **tree[1])
        changes = list(copies.changes())
        keeps_statics = not changes or Split(tree).skeleton.key == arguments.key
        # What is handed back unchanged stays the caller's own, and what others hold stays theirs.
        roots, known = [f, *arguments.statics], [*containers, *tracers]
        shared = references.ids_within(roots) if _makes_containers(result, known) else ()
        roots += Split((result, changes), known, shared).skeleton.statics
        changes += side_effects.escapes(roots, containers, name)
        outcome = Split((result, changes), known, shared)
        found.append((outcome.skeleton, keeps_statics, weakref.ref(versions.current_trace())))
        return outcome.arrays

    on_arrays.__name__ = name
    return Trace(jax.make_jaxpr(on_arrays)(*arrays), *found.pop())


def trace_apart(
    f: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, list[Any]]:
    """Traces a call that is not to be made. Returns its closed jaxpr, and that jaxpr's operands.

    A `jax.ShapeDtypeStruct` may stand for an array. The caller sees no change to the arguments.
    """
    function, first_arguments = unbound(f)
    arguments = Split(((*first_arguments, *args), kwargs), is_traced=_stands_for_an_array)
    with side_effects.tracers_removed([function, *arguments.skeleton.statics]):
        jaxpr = trace(function, name_of(f), arguments.skeleton, arguments.arrays).jaxpr
    return jaxpr, list(arguments.arrays)


def _stands_for_an_array(x: Any) -> bool:
    return is_array(x) or isinstance(x, jax.ShapeDtypeStruct)


def _makes_containers(result: Any, known: Sequence[Any]) -> bool:
    return len(Split(result, known).containers) > len(known)


def run(jaxpr: Any, *arrays: Any) -> Sequence[Any]:
    return jax.core.eval_jaxpr(jaxpr.jaxpr, jaxpr.consts, *arrays)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Program:
    """A jaxpr as a static argument, which equals any other that computes the same."""

    key: Hashable
    jaxpr: Any = dataclasses.field(compare=False)  # The jaxpr without the values of its consts.
    fixed: Sequence[Any] = dataclasses.field(compare=False)  # The consts; None if one is passed.

    def run(self, passed: Sequence[Any], *arrays: Any) -> Sequence[Any]:
        """Evaluates the jaxpr. `passed` has the consts that are not fixed."""
        # The caller may write into its NumPy arrays before JAX has read them for the last time.
        consts = [y if x is None else copy.copy(x) for x, y in zip(self.fixed, passed, strict=True)]
        return run(prepared(ClosedJaxpr(self.jaxpr, consts)), *arrays)


class Accelerated:
    """Calls one function, and reuses as much of the earlier calls as is safe."""

    def __init__(self, f: Function, mark: Mark) -> None:
        self._given, self._mark, self._name = f, mark, name_of(f)
        self._f, self._first_arguments = unbound(f)
        # Traces are reused while the function has this fingerprint, and never if it is None.
        self._state = fingerprints.of_value(self._f)
        self._run_reused_trace = marked(self._trace_and_run, mark, self._name)
        self._run_program = marked(_Program.run, mark, self._name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Accelerated, (self._given, self._mark)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if jax.config.jax_disable_jit:
            return self._given(*args, **kwargs)
        tree = ((*self._first_arguments, *args), kwargs)
        arguments = Split(tree)
        if self._may_reuse_a_trace(arguments.skeleton):
            outcome, values = self._run_reused_trace(arguments.skeleton, *arguments.arrays)
        else:
            if len(arguments.containers) > 1:
                # A copy would part ways with a container that the function can also reach itself.
                shared = references.ids_within([self._f, *arguments.skeleton.statics])
                arguments = Split(tree, shared=shared)
            traced = trace(self._f, self._name, arguments.skeleton, arguments.arrays)
            outcome, values = traced.outcome, self._run_new_trace(traced.jaxpr, arguments.arrays)
        (result, changes), _ = outcome.filled(values, [*arguments.containers, *arguments.arrays])
        if changes:
            side_effects.apply(changes, tree, arguments, self._name)
        return result

    def _may_reuse_a_trace(self, arguments: Skeleton) -> bool:
        """No trace is reused inside a jit, where a new one is cheap and skips no side effect."""
        if self._state is None or versions.is_staging() or versions.is_under_jet():
            return False
        return arguments.key is not None and self._has_its_first_state()

    def _has_its_first_state(self) -> bool:
        return fingerprints.of_value(self._f) == self._state

    def _trace_and_run(self, arguments: Skeleton, *arrays: Any) -> tuple[Skeleton, Sequence[Any]]:
        before = fingerprints.of_value(arguments.statics)
        jaxpr, outcome, keeps_statics, reference = trace(self._f, self._name, arguments, arrays)
        is_pure = (
            keeps_statics
            and outcome.key
            and fingerprints.is_hashable(tuple(outcome.statics))  # A set must not be shared.
            and before == fingerprints.of_value(arguments.statics)
            and self._has_its_first_state()
            and not self._leaks(reference())
            and not any(isinstance(x, jax.core.Tracer) for x in jaxpr.consts)
            and jaxpr.out_avals  # A function that returns no array is called for its side effects.
        )
        if not is_pure:
            self._state = None
        return outcome, run(prepared(jaxpr), *arrays)

    def _leaks(self, finished_trace: Any) -> bool:
        """Returns whether a tracer was left in a global variable, and if so warns of it."""
        if variable := finished_trace and references.global_that_holds(finished_trace):
            warnings.warn(
                f"accelerate: {self._name} leaves traced arrays in {variable}, and JAX raises an "
                "error if they are used. Accelerate only a part that returns what it computes, "
                "such as a function that a numpyro model calls.",
                RuntimeWarning,
                stacklevel=1,
            )
        return bool(variable)

    def _run_new_trace(self, closed: Any, arrays: Sequence[Any]) -> Sequence[Any]:
        """Uses the compiled program of an equal trace, if there was one."""
        jaxpr = closed.jaxpr.replace(constvars=closed.jaxpr.constvars)
        # An array on a device is passed in, so that a new one needs no new program.
        is_passed = [isinstance(x, jax.Array | jax.core.Tracer | jax.Ref) for x in closed.consts]
        passed = [x if flag else None for x, flag in zip(closed.consts, is_passed, strict=True)]
        fixed = [None if flag else x for x, flag in zip(closed.consts, is_passed, strict=True)]
        key = fingerprints.of_jaxpr(jaxpr, versions.is_transforming())
        if key and not versions.is_under_jet():
            keys = tuple(None if x is None else fingerprints.of_array(x) for x in fixed)
            return self._run_program(_Program((key, keys), jaxpr, fixed), passed, *arrays)
        if versions.is_staging():
            whole = functools.partial(run, prepared(closed))
            return marked(whole, self._mark, self._name)(*arrays)
        # Single operations find their compiled forms, where the whole would be compiled each time.
        return run(closed, *arrays)
