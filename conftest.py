"""Docstring examples run in a temporary directory that holds the sample, with the usual imports."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import pantk

# Looking for doctests imports a module, and these need the torch extra.
collect_ignore = ["tests/training/batches.py", "tests/training/ranks.py"]
if not find_spec("torchmetrics"):
    collect_ignore.append("pantk/torch.py")


@pytest.fixture
def sample_directory(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def _prepare_doctest(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("sample_directory")
        doctest_namespace.update(pantk=pantk, np=np)
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
