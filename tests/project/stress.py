"""Trials that need a process of their own. test_resources.py runs them."""

import ctypes
import os
import re
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

if sys.argv[-1] == "one":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

import jax
import jax.numpy as jnp
import numpy as np
from support import assert_close, random_values
from support.operations import CASES

import jaxops

jax.config.update("jax_enable_x64", True)


class Mallinfo2(ctypes.Structure):
    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = tuple((name, ctypes.c_size_t) for name in NAMES.split())


def host_bytes():
    """Allocated and not yet freed. The resident size depends on threads' timing and huge pages."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Mallinfo2
    heap = mallinfo2()
    return heap.uordblks + heap.hblkhd


def address_space_bytes():
    return 1024 * int(re.search(r"VmSize:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def device_bytes():
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    rows = subprocess.check_output(query, text=True).splitlines()
    return 2**20 * dict(map(int, row.split(",")) for row in rows)[os.getpid()]


def threads(_cores):
    # An older jaxlib can crash if threads race to its first compilation; see docs/install.md.
    jax.jit(jnp.negative)(np.ones(1))
    # The batches are large enough for each call to use the thread pool as well.
    jobs = [(case, jax.jit(jax.vmap(case.function))) for case in CASES.values()]

    def call_everything(thread):
        for index in np.random.default_rng(thread).permutation(len(jobs)):
            case, function = jobs[index]
            x = random_values(case.shape, case.dtype, thread)
            result = np.asarray(function(np.broadcast_to(x, (2**16 // x.size, *x.shape))))
            assert_close(result, np.broadcast_to(case.reference(x), result.shape), slack=9)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(call_everything, range(16)))

    inputs = [random_values((i % 5 + 1, 20000 + 4 * (i % 7)), "c16", i) for i in range(48)]
    results = jax.jit(lambda xs: [jaxops.fft.fft(x) for x in xs])(inputs)
    for x, result in zip(inputs, results, strict=True):
        assert_close(result, np.fft.fft(x), slack=2)
    print("no mix-ups")


def caches():
    """Prints the memory in use after each thousand new lengths."""

    on_gpu = jax.default_backend() == "gpu"
    for first in range(4100, 7100, 100):
        lengths = range(first, first + 100)
        spectra = jax.jit(lambda x, ns: [jaxops.fft.fft(x, n) for n in ns], static_argnums=1)(
            np.ones(1, complex), lengths
        )
        assert all(np.allclose(spectrum, 1) for spectrum in spectra)
        jax.clear_caches()
        if first % 1000 == 0:
            print(host_bytes() + (device_bytes() if on_gpu else 0))


def out_of_memory():
    """There is room for the input and the output, but not for the temporary between them."""
    transform = jax.jit(partial(jaxops.fft.irfftn, axes=(0, 1)))
    small = random_values((512, 513), "c8")
    transform(small).block_until_ready()
    stats = jax.devices()[0].memory_stats()
    size = int(0.4 * stats["bytes_limit"]) if stats else 2**29
    x = jnp.ones((4096, size // 4096 // 8), "complex64").block_until_ready()
    compiled = transform.lower(x).compile()
    if not stats:
        limit = address_space_bytes() + 3 * size // 2
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
    try:
        compiled(x).block_until_ready()
    except jax.errors.JaxRuntimeError as error:
        print(error)
    assert_close(transform(small), np.fft.irfftn(small.astype(complex), axes=(0, 1)))
    print("still usable")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
