import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("helpers")


@pytest.fixture(scope="session")
def real_data():
    """A directory of real public label files, which the project cannot ship."""
    directory = os.environ.get("PANTK_REAL_DATA")
    if not directory:
        pytest.skip("PANTK_REAL_DATA does not name a directory of real label files")
    return Path(directory)


@pytest.fixture
def in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def _raise_on_sigint():
    """A process that was started in the background inherits an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
