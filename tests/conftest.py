import os
from pathlib import Path

import pytest

from tests.backends import BACKENDS
from tests.peers import keep_offline

keep_offline()


def pytest_addoption(parser):
    parser.addoption("--every-image", action="store_true", help="skip no image of any capture")


@pytest.fixture(params=BACKENDS, ids=lambda backend: backend.id)
def backend(request):
    """Each back end that this machine can run."""
    return request.param


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real captures and evaluation sets, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{folder} is absent")
    return folder
