"""Checks and times one case."""

import functools
from typing import Any

import jax
import numpy as np

from harness import allocator
from harness.case import Case
from harness.compiling import Compiled, noise_table
from harness.machine import on_gpu
from harness.raw import Row
from harness.timing import Contender, seconds_per_call
from peers import installed


def _wait_for_jax(result: Any) -> None:
    (result if isinstance(result, jax.Array) else jax.tree.leaves(result)[-1]).block_until_ready()


def _wait_for_peer(peer: str, _: Any) -> None:
    installed.wait(peer)


def _distance(compiled: Compiled, actual: Any, expected: Any) -> float:
    def types(result: Any) -> Any:
        return jax.tree.map(lambda x: (x.shape, x.dtype), result)

    if types(actual) != types(expected):
        return np.inf
    return float(np.max(jax.device_get(compiled.distance(actual, expected))))


def plain_result_on_host(case: Case, inputs: list[Any]) -> Any:
    """Runs the plain program on the CPU, and returns its result on the default device.

    cuFFT's real inverse is undefined for a spectrum that is not Hermitian, which many programs
    have. XLA's result on the CPU is NumPy's, so it decides where jaxops and XLA differ on a GPU.
    """
    host = jax.devices("cpu")[0]
    with jax.default_device(host):
        result = jax.jit(case.xla)(*jax.device_put(inputs, host))
    return jax.device_put(result, jax.devices()[0])


def measure(case: Case, compiled: Compiled) -> tuple[Row, float]:
    """Returns each contender's milliseconds, and the distance of jaxops' result from XLA's.

    A peer whose result is wrong is not timed, and gets None.
    """
    with jax.enable_x64(case.x64):
        inputs = jax.block_until_ready(compiled.make_inputs(noise_table()))
        contenders, results = {}, {}
        for name, function in compiled.contenders.items():
            call = functools.partial(function, *inputs)
            results[name] = jax.block_until_ready(call())
            contenders[name] = Contender(call, _wait_for_jax, "XLA")
        expected = results.pop("XLA")
        distance = _distance(compiled, results["jaxops"], expected)
        if on_gpu() and not distance <= case.tolerance:
            print(f"{case.name} is {distance:.2g} from XLA's result, so the CPU's decides.")
            distance = _distance(compiled, results["jaxops"], plain_result_on_host(case, inputs))
        results.clear()

        row: Row = {}
        for peer in filter(installed.is_loaded, case.peers):
            timed = case.peers[peer](*(installed.from_jax(peer, x) for x in inputs))
            if _distance(compiled, installed.to_jax(peer, timed()), expected) <= case.tolerance:
                contenders[peer] = Contender(timed, functools.partial(_wait_for_peer, peer), peer)
            else:
                row[peer] = None
        del expected
        if compiled.copy and compiled.make_copy_source:
            copy = functools.partial(compiled.copy, compiled.make_copy_source(noise_table()))
            _wait_for_jax(copy())
            contenders["copy"] = Contender(copy, _wait_for_jax, "XLA")

        if not on_gpu():
            allocator.touch_spare_blocks(compiled.bytes_per_call)
        for name, seconds in seconds_per_call(contenders).items():
            row[name] = 1e3 * seconds / case.iterations
        return row, distance
