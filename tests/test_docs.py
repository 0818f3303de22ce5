"""Every example in the manual runs: the Python blocks of a page in order, and its commands."""

import re
import shlex
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from pantk.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def _isolate_panopticapi(monkeypatch):
    """Restore sys.path and the panopticapi modules after a page calls `install()`."""

    def unload_modules():
        names = [name for name in sys.modules if name.partition(".")[0] == "panopticapi"]
        return {name: sys.modules.pop(name) for name in names}

    monkeypatch.setattr(sys, "path", list(sys.path))
    original_modules = unload_modules()
    yield
    unload_modules()
    sys.modules.update(original_modules)


@pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_code_blocks(page)], ids=lambda page: page.name
)
def test_examples_run_and_print_documented_output(page, sample_directory, capsys):
    namespace = {"__name__": "__main__"}
    for language, code in extract_code_blocks(page):
        if language == "python":
            for extra in re.findall(
                r"^(?:import|from) (torch|transformers|lightning)\b", code, re.M
            ):
                pytest.importorskip(extra)
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            for command in re.findall(r"(?:^|/)pantk (.*)", code.replace("\\\n", ""), re.M):
                assert main(shlex.split(command, comments=True)) == 0, command
        elif language == "output":
            assert code.strip() in capsys.readouterr().out
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_link_targets_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
