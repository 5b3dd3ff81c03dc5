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
from boxops import _native, _startup
from tests.backends import cpu_settings


@pytest.fixture
def unbuilt(tmp_path, monkeypatch):
    """As if Python had found a source folder, with `tmp_path` as the installed packages."""
    monkeypatch.setattr(_startup, "__file__", str(tmp_path / "source" / "_startup.py"))
    installed = importlib.metadata.PathDistribution(tmp_path / "boxops-0.dist-info")
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [installed])


def test_an_unbuilt_checkout_says_how_to_build(unbuilt):
    with pytest.raises(ImportError, match=r"not built: .*source has no libboxops.so.*pip install"):
        _startup._library_folder()


def test_an_unbuilt_checkout_uses_the_installed_library(unbuilt, tmp_path):
    (tmp_path / "boxops").mkdir()
    (tmp_path / "boxops" / "libboxops.so").touch()
    assert _startup._library_folder() == tmp_path / "boxops"


def test_a_broken_library_gives_the_systems_reason(tmp_path):
    (tmp_path / "libboxops.so").write_text("not a library" * 100)
    with pytest.raises(ImportError, match=r"libboxops.so did not load: .*ELF header.*pip install"):
        _native._load_ops(tmp_path)


def test_a_missing_module_gives_the_way_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "boxops._C", None)
    with pytest.raises(ImportError, match=r"boxops._C did not load .*for this Python.*pip install"):
        _native._load_ops(_native.folder)


@pytest.mark.parametrize("version", ["2.9.1+cpu", "1.13.0", "2.9.0a0+git1234"])
def test_an_old_torch_is_named(monkeypatch, version):
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(ImportError, match=f"torch 2.10 or later, found {re.escape(version)}"):
        _native._load_ops(_native.folder)


def test_each_reason_for_having_no_gpu_kernels(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.version, "cuda", None)
    assert _native._load_cuda(tmp_path) == "this torch has no CUDA"
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert _native._load_cuda(tmp_path) == "boxops was built without CUDA"
    (tmp_path / "libboxops_cuda.so").write_text("not a library" * 100)
    assert re.search("libboxops_cuda.so did not load: .*ELF header", _native._load_cuda(tmp_path))


@pytest.mark.skipif(_native.cuda_failure is None, reason="this build has GPU kernels")
@pytest.mark.parametrize("op", _native.OPS)
def test_without_gpu_kernels_each_op_gives_the_reason(op):
    assert torch._C._dispatch_has_kernel_for_dispatch_key(f"boxops::{op}", "CUDA")
    with pytest.raises(RuntimeError, match=f"{re.escape(_native.cuda_failure)}.*Move the tensors"):
        _native._refuse_cuda()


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


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors have one target")
@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump")
def test_wide_instructions_stay_in_their_namespaces():
    """A shared function built for AVX could be the copy that the linker keeps for all targets."""
    command = ["objdump", "-d", "--no-show-raw-insn", _native.folder / "libboxops.so"]
    parts = re.split(r"\n[0-9a-f]+ <(.*)>:\n", subprocess.check_output(command, text=True))
    functions = list(zip(parts[1::2], parts[2::2], strict=True))
    for instructions, mangled in ((BEYOND_SSE2, "4avx2|6avx512"), (BEYOND_AVX2, "6avx512")):
        users = [name for name, code in functions if re.search(instructions, code)]
        assert users
        assert [name for name in users if not re.search(mangled, name)] == []
