"""What an accelerated function changes, its caller sees."""

import collections
import dataclasses
import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close

import jaxops

X = np.arange(4.0)
SPECTRUM = np.fft.fft(X)
HISTORY = []

eager_and_jitted = pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])


def spectrum(x):
    return jnp.fft.fft(x)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class State:
    u: jax.Array
    steps: int = dataclasses.field(metadata={"static": True}, default=0)


@jax.tree_util.register_pytree_node_class
class Bag:
    """Its arrays are in a dict that it builds itself."""

    def __init__(self, **items):
        self.items = items

    def tree_flatten(self):
        return list(self.items.values()), tuple(self.items)

    @classmethod
    def tree_unflatten(cls, keys, values):
        return cls(**dict(zip(keys, values, strict=True)))


@jax.tree_util.register_pytree_node_class
class Guarded(Bag):
    def tree_flatten(self):
        return [dict(self.items)], None

    @classmethod
    def tree_unflatten(cls, _, children):
        (bag := cls()).items = children[0]
        return bag


def edit_a_dict(state, x):
    state["u"] = spectrum(state.pop("u") + x)
    state["count"] += 1
    del state["old"]
    state["inner"]["new"] = [x * 2]


def edit_a_list(state, x):
    state[0].append(spectrum(x))
    state[1] = state[1] * 2
    state.insert(0, "first")


def edit_a_dataclass(state, x):
    state.u, state.steps = spectrum(state.u * x), state.steps + 1


def edit_a_bag(state, x):
    state.items["v"] = spectrum(x) + state.items["u"]


def edit_a_shared_list(state, x):
    state[0].append(x * 2)
    state[1].append(spectrum(state[1][-1]))


def edit_a_counter(state, x):
    state["b"] += spectrum(x)


EDITS = {
    edit_a_dict: lambda x: {"u": x, "old": x, "count": 1, "inner": {}, "kept": x},
    edit_a_list: lambda x: [[], x],
    edit_a_dataclass: State,
    edit_a_bag: lambda x: Bag(u=x),
    edit_a_shared_list: lambda x: 2 * ([],),
    edit_a_counter: lambda x: collections.defaultdict(int, z=x, a=x),
}


@eager_and_jitted
@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.whole
def test_changes_to_containers(edit, wrap):
    def run(edit, x):
        states = [EDITS[edit_name](x) for _ in range(2)]  # The second call reuses the trace.
        for state in states:
            edit(state, x)
        leaves, structure = jax.tree.flatten(states)
        seen.append((structure, [y for y in leaves if isinstance(y, int | str)]))
        seen.append(list(states[1]) if isinstance(states[1], dict) else None)
        return [y for y in leaves if isinstance(y, jax.Array)]

    edit_name, seen = edit, []
    expected, actual = (
        wrap(functools.partial(run, f))(jnp.asarray(X)) for f in (edit, jaxops.accelerate(edit))
    )
    assert seen[:2] == seen[2:]
    jax.tree.map(lambda x, y: assert_close(x, np.asarray(y), slack=9), actual, expected)


def test_what_is_not_changed_stays_the_callers_own():
    @jaxops.accelerate
    def function(state):
        state["moved"] = state.pop("inner")
        state["y"] = spectrum(state["x"])
        return state

    inner = [X]
    state = {"x": X, "inner": inner}
    assert function(state) is state
    assert state["x"] is X and state["moved"] is inner and inner[0] is X


def test_numpy_arrays_that_are_only_moved_keep_their_dtype():
    @jaxops.accelerate
    def function(times, x):
        return times.pop(0), spectrum(x)

    first, second = times = [np.array([1 << 40]), np.array([1 << 41])]
    with jax.enable_x64(False):
        assert function(times, X)[0] is first and times[0] is second


def test_a_container_that_the_function_can_also_reach_is_not_copied():
    class Owner:
        def step(self, state, x):
            self.state["y"] = spectrum(x)
            state["z"] = state["y"] * 2
            self.last = {"y": state["y"]}
            return self.last

    owner = Owner()
    owner.state = {}
    assert jaxops.accelerate(owner.step)(owner.state, X) is owner.last
    assert_close(owner.state["z"], 2 * SPECTRUM)
    assert_close(owner.last["y"], SPECTRUM)


def test_a_counter_compiles_nothing_new(caplog):
    @jaxops.accelerate
    def function(state):
        state["u"], state["steps"] = spectrum(state["u"]).real, state["steps"] + 1
        return state["u"].sum()

    state = {"u": jnp.asarray(X), "steps": 0}
    function(state), function(state)
    with jax.log_compiles():
        function(state)
    assert state["steps"] == 3 and "Compiling" not in caplog.text


def test_an_attribute_that_is_no_part_of_the_pytree_is_refused():
    @jax.tree_util.register_pytree_node_class
    class Logged(Bag):
        def __init__(self, **items):
            self.items, self.log = items, []

    fast = jaxops.accelerate(lambda bag: (bag.log.append("new"), spectrum(bag.items["u"]))[1])
    bag = Logged(u=X)
    bag.log.append("old")
    with pytest.raises(TypeError, match=r"changes .*Logged\.log, which is not a part"):
        fast(bag)
    assert bag.log == ["old"]


def test_a_container_that_holds_itself_is_refused():
    state = {}
    state["self"] = state
    with pytest.raises(ValueError, match="a dict that holds itself"):
        jaxops.accelerate(lambda state: 0)(state)


def test_each_call_returns_a_set_of_its_own():
    fast = jaxops.accelerate(lambda x: (spectrum(x), {1}, jax.eval_shape(spectrum, x)))
    fast(X)[1].add(2)
    assert fast(X)[1] == {1} and fast(X)[2].shape == (4,)


def test_a_cache_in_the_closure_is_left_alone():
    weights = functools.cache(lambda n: jnp.arange(n) * 2.0)
    fast = jax.jit(jaxops.accelerate(lambda x: spectrum(x) * weights(4)))
    assert_close(fast(X), SPECTRUM * X * 2)


def test_a_change_that_cannot_reach_the_original_is_refused():
    bag = Guarded(u=X)
    with pytest.raises(TypeError, match=r"edit_a_bag changes a dict .* Guarded .* return a new"):
        jaxops.accelerate(edit_a_bag)(bag, X)
    assert list(bag.items) == ["u"]


class Solver:
    def __init__(self, u):
        self.u, self.history = u, collections.deque()

    def step(self, x):
        self.u = self.u + spectrum(x)
        self.history.append((self.u.sum(), "text"))

    decorated = jaxops.accelerate(step)

    @functools.cached_property
    def doubled(self):
        return self.u * 2


@eager_and_jitted
@pytest.mark.parametrize("method", [lambda s: s.decorated, lambda s: jaxops.accelerate(s.step)])
def test_arrays_that_are_left_in_self(method, wrap):
    def run(x):
        step = method(solver := Solver(x))
        for _ in range(3):
            step(x)
        return solver.u, [total for total, _ in solver.history]

    u, totals = wrap(run)(jnp.asarray(X))
    assert_close(u, X + 3 * SPECTRUM)
    assert_close(np.array(totals), X.sum() + SPECTRUM.sum() * np.arange(1, 4))


def test_a_gradient_flows_through_an_attribute():
    def total(x):
        (solver := Solver(x)).decorated(x)
        jaxops.accelerate(lambda solver: solver.doubled[0])(solver)
        return solver.doubled.real.sum()

    assert_close(jax.grad(total)(X), np.array([10.0, 2, 2, 2]))


@dataclasses.dataclass(frozen=True, slots=True)
class Result:
    value: object


@pytest.mark.parametrize(
    ("hold", "read"),
    [
        (Result, lambda x: x.value),
        (lambda y: types.SimpleNamespace(inner=Result([y])), lambda x: x.inner.value[0]),
        (lambda y: lambda: y, lambda x: x()),
    ],
)
def test_arrays_in_an_object_that_is_returned(hold, read):
    fast = jaxops.accelerate(lambda x: hold(spectrum(x)))
    first, second = fast(X), fast(2 * X)
    assert_close(read(first), SPECTRUM)
    assert_close(read(second), 2 * SPECTRUM)


def test_an_array_that_cannot_be_stored_is_refused():
    def function(x):
        return functools.partial(jnp.add, spectrum(x))

    with pytest.raises(TypeError, match=r"function leaves a traced array in .* partial.*return it"):
        jaxops.accelerate(function)(X)


def test_variables_of_a_closure():
    total, log = 0, []

    @jaxops.accelerate
    def function(x):
        nonlocal total
        total = total + spectrum(x)
        log.append(x[1])
        return x

    function(X), function(2 * X)
    assert_close(total, 3 * SPECTRUM)
    assert log == [1, 2]


def test_a_list_in_a_frozen_argument_gets_every_entry():
    fast = jaxops.accelerate(lambda x, result: (result.value.append("called"), x)[1])
    for result in (Result([]), Result([])):
        fast(X, result)
        assert result.value == ["called"]


def test_a_tracer_in_a_global_is_named_and_the_trace_is_not_reused():
    @jaxops.accelerate
    def function(x):
        HISTORY.append({"y": spectrum(x)})
        return x

    with pytest.warns(RuntimeWarning, match=r"function leaves traced arrays in \S+\.HISTORY"):
        function(X)
    function(X)
    assert len(HISTORY) == 2
    HISTORY.clear()


def test_tracers_that_only_jax_holds_do_not_stop_reuse(recwarn):
    traces = []

    @jaxops.accelerate
    def function(x):
        traces.append(1)
        scaled = jax.custom_jvp(lambda y: y * x)
        scaled.defjvps(lambda tangent, *_: tangent * x)
        return jax.nn.relu(scaled(x))

    function(X), function(X)
    assert len(traces) == 1 and not recwarn


@pytest.mark.parametrize("wrap", [jax.jit, jax.grad])
def test_a_tracer_that_comes_in_through_a_global_is_read_again(wrap):
    fast = jaxops.accelerate(lambda: spectrum(HISTORY.pop()).real.sum())
    for scale in (1, 2):
        actual, expected = (
            wrap(lambda x, f=f, scale=scale: (HISTORY.append(scale * x), f())[1])(X + 1)
            for f in (fast, fast.__wrapped__)
        )
        assert_close(actual, np.asarray(expected))


def test_explain_leaves_its_arguments_as_they_were():
    solver, state = Solver(X), {"u": X, "old": X, "count": 1, "inner": {}}
    assert jaxops.explain(solver.step)(X).rows and jaxops.explain(edit_a_dict)(state, X).rows
    assert solver.u is X and not solver.history and state["count"] == 1
