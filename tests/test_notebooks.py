from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))


def get_output_types(notebook):
    """Return the MIME types of each cell's rich outputs."""
    return [
        [sorted(output["data"]) for output in cell.get("outputs", ()) if "data" in output]
        for cell in notebook.cells
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_reproduces_committed_output_types(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    expected_types = get_output_types(notebook)
    assert any(expected_types)
    if any("result = " in cell.source for cell in notebook.cells):  # it must stay usable
        notebook.cells.append(nbformat.v4.new_code_cell("result.plot.image();"))
        expected_types.append([["image/png", "text/plain"]])
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert get_output_types(notebook) == expected_types
    assert list(tmp_path.iterdir()) == []


def test_progress_bar_is_displayed_in_notebook(tmp_path):
    code = """
import numpy as np, pantk
from pantk.engine import progress
maps = [np.ones((1000, 1000), np.uint8)] * 8
pantk.evaluate(maps, maps)
progress.DELAY_SECONDS = 0
print("long run")
pantk.evaluate(maps, maps);
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = notebook.cells[0].outputs
    stdout = "".join(output.text for output in outputs if output.get("name") == "stdout")
    assert "Scoring" in stdout.partition("long run")[2]
