"""Which GPUs a build is for, with stand-ins for nvidia-smi and nvcc."""

import re
import shutil
import sys

import pytest
import torch

from tests.building import ROOT, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA is built only on Linux")

NVCC_12 = "50 52 53 60 61 62 70 72 75 80 86 87 89 90"
NVCC_13 = "75 80 86 87 88 89 90 100 110 103 120 121"
DEFAULT = "75-real;80;90"


def stand_in(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def with_cards(tmp_path, monkeypatch):
    """Makes nvidia-smi list these cards, whose UUIDs are GPU-a0-ff, GPU-a1-ff and so on."""
    for name in ("TORCH_CUDA_ARCH_LIST", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)
    for name in ("CMAKE_CUDA_ARCHITECTURES", "CUDAARCHS", "BOXOPS_CUDA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def install(cards):
        uuids = " ".join(f"GPU-a{index}-ff" for index in range(len(cards.split())))
        answer = f'case $1 in *uuid) set -- {uuids};; *) set -- {cards};; esac; printf "%s\\n" "$@"'
        stand_in(tmp_path / "nvidia-smi", answer if cards else "echo NVML 580.6 failed; exit 9")

    return install


@pytest.fixture
def choose(tmp_path, with_cards):
    (tmp_path / "choose.cmake").write_text(
        "cmake_minimum_required(VERSION 3.25.2)\n"
        f'include("{ROOT}/cmake/cuda_architectures.cmake")\n'
        f'boxops_choose_architectures("{tmp_path}/nvcc" chosen obstacle)\n'
        'message(STATUS "${chosen}${obstacle}")'
    )

    def lines(cards, *options, nvcc=NVCC_13, **variables):
        with_cards(cards)
        stand_in(tmp_path / "nvcc", f'printf "compute_%s\\n" {nvcc}')
        output = run("cmake", *options, "-P", tmp_path / "choose.cmake", **variables)
        return [line.removeprefix("-- ") for line in output.splitlines()]

    return lines


@pytest.mark.parametrize(
    "cards, nvcc, expected",
    [
        ("8.6", NVCC_13, "86"),
        ("12.0 8.6 8.6", NVCC_13, "86-real;120"),
        ("8.6 6.1", NVCC_12, "61-real;86"),
        ("12.0 9.0 8.6", NVCC_12, "86-real;90"),
        ("8.7", NVCC_12, "87"),
        ("", NVCC_13, DEFAULT),
        ("N/A", NVCC_12, DEFAULT),
    ],
)
def test_the_cards_decide_and_the_newest_gets_ptx(choose, cards, nvcc, expected):
    assert choose(cards, nvcc=nvcc) == [expected]


def test_a_card_that_is_too_old_is_left_out(choose):
    note, chosen = choose("8.6 6.1")
    assert re.search(r"leaving out .* 6\.1 \(the visible cards\) is below 7\.5", note)
    assert chosen == "86"


def test_no_card_is_left(choose):
    assert "capability 6.1 (the visible cards) is below 7.5" in choose("6.1")[0]
    assert (
        "capability 3.5 and 5.2 (the visible cards) is below 6.0"
        in choose("5.2 3.5", nvcc=NVCC_12)[0]
    )
    assert "7.0 (TORCH_CUDA_ARCH_LIST)" in choose("8.6", TORCH_CUDA_ARCH_LIST="7.0")[0]


@pytest.mark.parametrize(
    "visible, order, expected",
    [
        ("1", "PCI_BUS_ID", "90"),
        ("2,0", "PCI_BUS_ID", "75-real;86"),
        ("0,-1,1", "PCI_BUS_ID", "86"),
        ("0", "", "86-real;90"),
        ("2", "", "75"),
        ("GPU-a2,GPU-a0-ff", "", "75-real;86"),
        ("MIG-b0", "", "75-real;86-real;90"),
        *((hidden, "", DEFAULT) for hidden in ("", "-1", "3")),
    ],
)
def test_only_visible_cards_count(choose, visible, order, expected):
    settings = {"CUDA_VISIBLE_DEVICES": visible, "CUDA_DEVICE_ORDER": order}
    assert choose("8.6 9.0 7.5", **settings) == [expected]


@pytest.mark.parametrize(
    "listed, expected",
    [
        ("9.0", "90-real"),
        ("7.5;8.0 9.0a 12.0+PTX", "75-real;80-real;90a-real;120"),
        ("6.0 7.0 8.6+PTX", "86"),
        ("Ampere;Ampere+Tegra", "80-real;86;87-real"),
        ("native", "89"),
        ("", "89"),
    ],
)
def test_torchs_variable_wins(choose, listed, expected):
    assert choose("8.9", TORCH_CUDA_ARCH_LIST=listed)[-1] == expected


def test_a_typo_in_torchs_variable_is_named(choose):
    assert "'sm_86'" in "".join(choose("8.9", TORCH_CUDA_ARCH_LIST="sm_86", status=1))


def test_cmakes_variables_are_taken_as_they_are(choose):
    chosen, other = "80-real;90", {"TORCH_CUDA_ARCH_LIST": "7.5"}
    assert choose("6.1", f"-DCMAKE_CUDA_ARCHITECTURES={chosen}", **other) == [chosen]
    assert choose("6.1", CMAKE_CUDA_ARCHITECTURES=chosen, **other) == [chosen]
    assert choose("6.1", CUDAARCHS=chosen, **other) == [chosen]


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("nvcc") and torch.version.cuda), reason="needs CUDA's tools")
def test_the_project_follows_the_cards_at_each_configuration(tmp_path, with_cards):
    build = tmp_path / "build"
    configure = ["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "-DBOXOPS_PYTHON=OFF"]
    configure += [f"-DPython_EXECUTABLE={sys.executable}"]
    for cards, expected in (("8.6 5.2", {"86"}), ("9.0", {"90"}), ("5.2", set())):
        with_cards(cards)
        output = run(*configure)
        assert set(re.findall(r"sm_(\d+)", (build / "build.ninja").read_text())) == expected
    assert "without CUDA, because capability 5.2" in output
    assert "capability 5.2" in (build / "no_cuda.txt").read_text()
    assert "BOXOPS_CUDA is set, but capability" in run(*configure, "-DBOXOPS_CUDA=1", status=1)
