"""Installs the ops library with CMake, then builds and runs the C++ example against it."""

import runpy
import sys

import pytest
import torch

import boxops
from tests.building import ROOT, UNOPTIMIZED, build_project, cmake_build, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def detect(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpp")
    run("cmake", "--install", cmake_build("cpp", UNOPTIMIZED), "--prefix", folder / "installed")
    prefix = (folder / "installed").rename(folder / "moved prefix")
    options = f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed"
    return build_project(ROOT / "examples/cpp", folder / "example", *options) / "detect"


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
    libraries = {line.split()[0]: line for line in run("ldd", detect).splitlines()}
    assert "moved prefix" in libraries["libboxops.so"]
    assert not any("python" in library for library in libraries)


def test_program_names_a_missing_file(detect, saved):
    assert "cannot open absent.pt" in run(detect, saved[0], "absent.pt", status=1)
