"""Loading the libraries, and choosing an instruction set."""

import importlib.metadata
import platform
import re
import shutil
import subprocess
import sys

import pytest
import torch

import boxops
from boxops import _devices, _native
from boxops_numpy import _native as core
from tests import freshness
from tests.backends import cpu_settings
from tests.building import ROOT, run


@pytest.fixture
def unbuilt(tmp_path, monkeypatch):
    """As if Python had found a source folder, with `tmp_path` as the installed packages."""
    monkeypatch.setattr(core, "__file__", str(tmp_path / "source" / "_native.py"))
    installed = importlib.metadata.PathDistribution(tmp_path / "boxops-0.dist-info")
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [installed])


def test_an_unbuilt_checkout_says_how_to_build(unbuilt):
    with pytest.raises(
        ImportError, match=r"not built: .*source has no compiled module.*pip install"
    ):
        core._built_package()


def test_an_unbuilt_checkout_uses_the_installed_library(unbuilt, tmp_path):
    (tmp_path / "boxops_numpy").mkdir()
    (tmp_path / "boxops_numpy" / "_core.abi3.so").touch()
    assert core._built_package() == tmp_path / "boxops_numpy"


def test_a_library_older_than_the_source_is_noticed(tmp_path):
    lines = (core.folder / "sources.sha256").read_text().splitlines()
    edited, added = (line.split()[1] for line in lines[:2])
    (tmp_path / "old").write_text("\n".join([f"0  {edited}", *lines[2:], "0  csrc/gone.h"]))
    changed = freshness.changed_sources(tmp_path / "old")
    assert set(changed) == {edited, added, "csrc/gone.h"}
    assert "pip install" in freshness.complaint(changed)


def test_a_broken_library_gives_the_systems_reason(tmp_path):
    (tmp_path / _native.OPS_LIBRARY).write_text("not a library" * 100)
    reason = {"win32": "WinError 193", "darwin": "mach-o"}.get(sys.platform, "ELF header")
    with pytest.raises(ImportError, match=f"libboxops.* did not load: .*{reason}.*pip install"):
        _native._load_ops(tmp_path)


def test_a_missing_module_gives_the_way_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "boxops_numpy._core", None)
    with pytest.raises(
        ImportError, match=r"boxops_numpy._core did not load .*for this Python.*pip install"
    ):
        core._load_core(core.folder)


@pytest.mark.parametrize("version", ["2.9.1+cpu", "1.13.0", "2.9.0a0+git1234"])
def test_an_old_torch_is_named(monkeypatch, version):
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(ImportError, match=f"torch 2.10 or later, found {re.escape(version)}"):
        _native._load_ops(_native.folder)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the system is the reason")
def test_each_reason_for_having_no_gpu_kernels(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.version, "cuda", None)
    assert _native._load_cuda(tmp_path) == "this torch has no CUDA"
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert _native._load_cuda(tmp_path) == "boxops was built without CUDA"
    (tmp_path / "no_cuda.txt").write_text("no nvcc was found")
    assert _native._load_cuda(tmp_path).endswith("without CUDA, because no nvcc was found")
    (tmp_path / "libboxops_cuda.so").write_text("not a library" * 100)
    assert re.search("libboxops_cuda.so did not load: .*ELF header", _native._load_cuda(tmp_path))


@pytest.mark.skipif(sys.platform != "linux" or torch.version.hip, reason="computes on the CPU")
@pytest.mark.skipif(_native.cuda_failure is None, reason="this build has GPU kernels")
@pytest.mark.parametrize("op", _native.GPU_OPS)
def test_without_gpu_kernels_each_op_gives_the_reason(op):
    assert torch._C._dispatch_has_kernel_for_dispatch_key(f"boxops::{op}", "CUDA")
    with pytest.raises(RuntimeError, match=f"{re.escape(_native.cuda_failure)}.*Move the tensors"):
        _devices._refuse_cuda()


ON_A_GPU_WITHOUT_KERNELS = """
import sys, torch, torch._lazy.ts_backend
torch.version.cuda, torch.version.hip = (None, "7.0") if sys.platform == "linux" else ("13.0", None)
import boxops
torch._lazy.ts_backend.init()
boxes, scores = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 3]]), torch.tensor([1.0, 2])
as_cuda = torch.DispatchKeySet(torch.DispatchKey.CUDA)
kept = torch.ops.boxops.nms.default.redispatch(as_cuda, boxes.to("lazy"), scores.to("lazy"), 0.5)
print(kept.device.type, kept.tolist())
"""


@pytest.mark.slow
def test_rocm_and_cuda_outside_linux_compute_on_the_cpu():
    """Both reach an op by CUDA's dispatch key. Lazy tensors stand in for theirs."""
    printed = run(sys.executable, "-c", ON_A_GPU_WITHOUT_KERNELS, cwd=ROOT)
    assert "lazy [1]" in printed and "computes on the CPU" in printed


def test_the_widest_target_is_the_default_and_each_can_be_chosen():
    info = boxops.build_info()
    assert info["simd_target"] == info["simd_targets"][0]
    for target in info["simd_targets"]:
        with cpu_settings(target, 3):
            assert boxops.build_info() == info | {"simd_target": target, "threads": 3}
    with pytest.raises(ValueError, match=f"{re.escape(str(info['simd_targets']))}.*got 'mmx'"):
        boxops.set_simd_target("mmx")


BEYOND_SSE2 = r"\t(v[a-z]|k(mov|or|and)|popcnt|lzcnt|andn |bextr|bls|bzhi|(shl|shr|sar|ror|mul)x)"
BEYOND_AVX2 = r"%(zmm|k[0-7]|[xy]mm(1[6-9]|[23]\d))"


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="reads x86-64 ELF files"
)
@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump")
def test_wide_instructions_stay_in_their_namespaces():
    """A shared function built for AVX could be the copy that the linker keeps for all targets."""
    command = ["objdump", "-d", "--no-show-raw-insn", core.folder / "libboxops_core.so"]
    parts = re.split(r"\n[0-9a-f]+ <(.*)>:\n", subprocess.check_output(command, text=True))
    functions = list(zip(parts[1::2], parts[2::2], strict=True))
    for instructions, mangled in ((BEYOND_SSE2, "4avx2|6avx512"), (BEYOND_AVX2, "6avx512")):
        users = [name for name, code in functions if re.search(instructions, code)]
        assert users
        assert [name for name in users if not re.search(mangled, name)] == []
