"""Many threads, many shapes and too little memory."""

import re
import sys

import pytest
from support import run_python

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux"),
]


@pytest.mark.parametrize("cores", ["all", "one"])
def test_sixteen_threads_and_many_calls_in_one_program(cores):
    assert run_python("tests/project/stress.py", "threads", cores).stdout == "no mix-ups\n"


@pytest.mark.measures_memory
def test_caches_level_off():
    """Kept for ever, the plans of the last two thousand lengths would take over 300 MB."""
    first, _, last = map(int, run_python("tests/project/stress.py", "caches").stdout.split())
    assert last - first < 64 << 20


@pytest.mark.measures_memory
def test_running_out_of_memory_is_an_exception():
    settings = {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.02", "XLA_PYTHON_CLIENT_PREALLOCATE": "true"}
    output = run_python("tests/project/stress.py", "out_of_memory", **settings).stdout
    # On a GPU the workspace is among XLA's own temporaries.
    causes = "jaxops fft: out of host memory|Out of memory .* GPU"
    assert re.search(f"RESOURCE_EXHAUSTED.*({causes})", output), output
    assert output.endswith("still usable\n")
