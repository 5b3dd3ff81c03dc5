"""Installs the ops library with CMake, then builds and runs the C++ example against it."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import boxops

ROOT = Path(__file__).resolve().parents[2]


def run(*command, status=0):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def build(source, folder, *options):
    # The build type "None" adds no flags: optimizing would only make the test slower.
    run("cmake", "-S", source, "-B", folder, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=None", *options)
    run("cmake", "--build", folder)


@pytest.fixture(scope="module")
def detect(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpp")
    options = ("-DBOXOPS_PYTHON=OFF", "-DBOXOPS_CUDA=OFF", f"-DPython_EXECUTABLE={sys.executable}")
    build(ROOT, folder / "library", *options)
    run("cmake", "--install", folder / "library", "--prefix", folder / "installed")
    shutil.rmtree(folder / "library")
    prefix = (folder / "installed").rename(folder / "moved prefix")
    linker = "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed"
    build(ROOT / "examples/cpp", folder / "example", f"-DCMAKE_PREFIX_PATH={prefix}", linker)
    return folder / "example/detect"


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["detector.py", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples/detector.py"), run_name="__main__")
    return tmp_path / "detector.pt", tmp_path / "images.pt"


@pytest.mark.parametrize("brightness", [1, 0])
def test_program_prints_the_detections(detect, saved, brightness):
    model, path = saved
    images = brightness * torch.load(path).repeat(2, 1, 3, 1)
    torch.save(images, path)
    expected = [
        [image, label.item(), score.item(), *box.tolist()]
        for image, found in enumerate(boxops.unpad(torch.jit.load(model)(images)))
        for label, score, box in zip(found["labels"], found["scores"], found["boxes"], strict=True)
    ]
    assert bool(expected) == bool(brightness)
    _, *lines = run(detect, model, path).splitlines()
    printed = [[float(word) for word in line.split()] for line in lines]
    torch.testing.assert_close(torch.tensor(printed), torch.tensor(expected))


def test_program_links_boxops_and_no_python(detect):
    libraries = [line.split()[0] for line in run("ldd", detect).splitlines()]
    assert "libboxops.so" in libraries
    assert not any("python" in library for library in libraries)


def test_program_names_a_missing_file(detect, saved):
    assert "cannot open absent.pt" in run(detect, saved[0], "absent.pt", status=1)
