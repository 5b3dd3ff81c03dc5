import json
import subprocess
import sys
from pathlib import Path

import pytest

import boxops
from boxops_numpy.cli import main

WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["scipy", "msgspec", "matplotlib", "PIL"]))
runpy.run_module("boxops", run_name="__main__")
"""


def test_demo_prints_what_was_kept(capsys):
    assert main(["demo"]) == 0
    text = capsys.readouterr().out
    assert "kept 40" in text
    assert "the same boxes" in text
    assert boxops.build_info()["simd_target"] in text


@pytest.mark.slow
def test_demo_needs_no_extra():
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS, "demo", "--json"],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        check=True,
    )
    assert not done.stderr
    result = json.loads(done.stdout)
    assert result["equals_reference"]
    assert len(result["kept"]) == 40
