import json
import os
from pathlib import Path

import pytest

from tests import freshness

# Before boxops is imported, which may fail obscurely on an old library.
if changed := freshness.changed_sources():
    raise pytest.UsageError(freshness.complaint(changed))

from boxops_numpy.cli import main
from tests.backends import BACKENDS, as_parameters


def pytest_addoption(parser):
    parser.addoption("--every-image", action="store_true", help="skip no image of any capture")


@pytest.fixture(params=as_parameters(BACKENDS))
def backend(request):
    """Each back end that this machine can run."""
    return request.param


@pytest.fixture(params=as_parameters(one for one in BACKENDS if one.id != "numpy"))
def torch_backend(request):
    """The same without NumPy, for what only torch has."""
    return request.param


@pytest.fixture
def run(capsys):
    """Runs a command of `boxops`, and returns its JSON."""

    def run_for_json(command):
        assert main([*command.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run_for_json


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real captures and evaluation sets, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{folder} is absent")
    return folder
