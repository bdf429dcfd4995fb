"""NVRTC leaves no trace outside the folder that JAXOPS_CACHE_DIR names."""

import pytest
from support import run_python

from jaxops._core import native

# NVRTC restores the stack limit when it is done, so the limit is watched while it compiles.
SCRIPT = """
import resource
from concurrent.futures import ThreadPoolExecutor
from jaxops._core import native

hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
resource.setrlimit(resource.RLIMIT_STACK, (4 << 20, hard))
source = '#include "cuda/device/line_pass.cuh"\\n__global__ void clear(float* x) { *x = 0; }'
native.local_gpu()  # NVRTC's own cache needs the driver.
limits = {4 << 20}
with ThreadPoolExecutor(1) as pool:
    compilation = pool.submit(native.BACKENDS["cuda"].module.compile_ahead, source, 90)
    while not compilation.done():
        limits.add(resource.getrlimit(resource.RLIMIT_STACK)[0])
compilation.result()
print(*limits)
"""


@pytest.mark.skipif(native.BACKENDS["cuda"].module is None, reason="needs the CUDA module")
@pytest.mark.parametrize("has_cache", [False, True])
def test_compiling_writes_only_to_the_cache_and_keeps_the_stack_limit(tmp_path, has_cache):
    ours, drivers = tmp_path / "jaxops", tmp_path / "driver"
    result = run_python(
        "-c",
        SCRIPT,
        JAXOPS_CACHE_DIR=str(ours) if has_cache else "",
        CUDA_CACHE_PATH=str(drivers),
        CUDA_CACHE_DISABLE="0",
    )
    assert result.stdout.split() == [str(4 << 20)]
    # The driver makes an index as soon as it opens its cache.
    written = [file for file in tmp_path.rglob("*") if file.is_file() and file.name != "index"]
    assert [file.parent for file in written] == [ours] * has_cache
