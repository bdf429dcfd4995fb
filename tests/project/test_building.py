"""The build backend's choice of a CUDA toolkit, on made-up machines."""

import importlib

import pytest
from support import ROOT

pytest.importorskip("scikit_build_core")
pytestmark = pytest.mark.skipif("sys.platform != 'linux'", reason="CUDA needs Linux")
HEADERS = ("cufft.h", "nvrtc.h", "cudnn.h")


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Returns a function that sets a machine up, and returns the backend."""
    monkeypatch.syspath_prepend(ROOT / "cmake")
    backend = importlib.import_module("build_backend")
    for name in ("CUDACXX", "CUDNN_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(backend, "_in_wheels", lambda name: [])
    monkeypatch.setattr(backend, "_SYSTEM_FOLDERS", ())

    def set_up(setting, driver, nvcc, headers):
        monkeypatch.setenv("JAXOPS_CUDA", setting)
        monkeypatch.setattr(backend, "driver_version", lambda: driver)
        for folder in ("bin", "include"):
            (tmp_path / folder).mkdir()
        (tmp_path / "bin/nvcc").write_text(f"#!/bin/sh\necho release {nvcc}.4,")
        (tmp_path / "bin/nvcc").chmod(0o755 if nvcc else 0o644)
        for header in headers:
            (tmp_path / "include" / header).touch()
        return backend

    return set_up


@pytest.mark.parametrize(
    ("setting", "driver", "nvcc", "headers", "fetched"),
    [
        ("", None, None, (), None),
        ("", None, 13, HEADERS[:2], None),
        ("", None, 12, HEADERS, []),
        ("off", 13, 13, HEADERS, None),
        ("", 13, 12, HEADERS[:2], ["nvidia-cudnn-cu12"]),
        ("auto", 13, None, (), ["nvidia-cuda-nvcc", "nvidia-cudnn-cu13"]),
        ("", 13, 11, HEADERS, ["nvidia-cuda-nvcc", "nvidia-cufft"]),
        ("ON", None, None, (), ["nvidia-cuda-nvcc"]),
    ],
)
def test_what_is_built_and_fetched(machine, setting, driver, nvcc, headers, fetched):
    toolkit = machine(setting, driver, nvcc, headers).chosen_toolkit()
    assert (toolkit is None) == (fetched is None)
    if toolkit:
        assert all(any(x.startswith(name) for x in toolkit.missing) for name in fetched)
        assert bool(toolkit.missing) == bool(fetched)
        assert (toolkit.nvcc is None) == ("nvidia-cuda-nvcc" in fetched)


@pytest.mark.parametrize(
    ("setting", "driver", "nvcc", "message"),
    [
        ("", 12, None, "driver is for CUDA 12"),
        ("", 12, 13, "driver is for CUDA 12"),
        ("", 13, 13, 'run `pip install "nvidia-cufft'),
        ("maybe", None, None, "must be ON, OFF or AUTO"),
    ],
)
def test_the_gpu_is_never_left_out_silently(machine, tmp_path, setting, driver, nvcc, message):
    with pytest.raises(SystemExit, match=message):
        machine(setting, driver, nvcc, ()).build_wheel(str(tmp_path))
