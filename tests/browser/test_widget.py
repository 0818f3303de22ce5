"""The explorer inside a real JupyterLab, with a real kernel."""

import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from explorer_cases import hover_at, wait_for_color

import pantk
from pantk.display.colors import BACKGROUND_COLOR, CAUSE_COLORS

SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false"},
}
CELLS = [
    "import numpy as np, pantk\nfrom explorer_cases import evaluate_street, evaluate_volume\n"
    "evaluate_street().explore()",
    "evaluate_volume().explore()",
    "pantk.compare({'old': evaluate_street(), 'new': evaluate_street(correct_truck=True)})"
    ".explore()",
    "truth = np.zeros((4800, 4800), np.uint8)\ntruth[2401, 2401] = 1\n"
    "pantk.evaluate(truth, 0 * truth).explore()",
    "labels = np.array([[1, 1, 0, 2]])\nchanged = pantk.evaluate(labels, labels % 2).explore()\n"
    "labels[0, 0] = 0\nchanged",
    "import os, time\nresult = pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 1, 0]])\nresult.pq\n"
    "display(result.explore())\nwhile not os.path.exists('resume'):\n    time.sleep(0.05)",
]


@pytest.fixture
def notebook_url(require_module, browser, tmp_path):
    require_module("jupyterlab")
    cells = list(map(nbformat.v4.new_code_cell, CELLS))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "a.ipynb")
    for plugin, settings in SETTINGS.items():
        path = tmp_path / f"settings/@jupyterlab/{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(settings))
    directories = {f"JUPYTER_{kind}_DIR": kind for kind in ("CONFIG", "DATA", "RUNTIME")}
    directories |= {
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
    }
    environment = {name: str(tmp_path / directory) for name, directory in directories.items()}
    environment["IPYTHONDIR"] = str(tmp_path / "ipython")
    environment["JUPYTER_TOKEN"] = token = secrets.token_hex()
    paths = Path(__file__).parent, Path(pantk.__file__).parent.parent
    environment["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        *("--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options],
            cwd=tmp_path, env=os.environ | environment, stdout=log, stderr=log,
        )  # fmt: skip
    try:
        deadline = time.monotonic() + 120
        while "is running at" not in (log_text := (tmp_path / "log").read_text()):
            assert server.poll() is None and time.monotonic() < deadline, log_text
            time.sleep(0.2)
        (server_info_path,) = (tmp_path / "RUNTIME").glob("jpserver-*.json")
        port = json.loads(server_info_path.read_text())["port"]
        yield f"http://127.0.0.1:{port}/doc/tree/a.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(60)


def test_explorer_widgets_respond_to_input_in_jupyterlab(notebook_url, new_page, expect, tmp_path):
    page = new_page(viewport={"width": 1200, "height": 1000})
    page.goto(notebook_url)
    is_idle_script = (
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
    )
    page.wait_for_function(is_idle_script, timeout=120_000)
    page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
    # The last cell keeps the kernel busy, so the initial view must render without a response.
    last_widget = page.locator(".pk-explorer", has_text="PQ 75.0")
    expect(last_widget.get_by_role("status")).to_have_text("Waiting for Python…", timeout=180_000)
    (tmp_path / "resume").touch()
    expect(page.locator(".pk-live")).to_have_count(len(CELLS), timeout=180_000)
    street, volume, models, slide, changed, _ = page.locator(".pk-live").all()

    def click_button(widget, name):
        widget.get_by_role("button", name=name, exact=True).first.click()

    # Key events must not propagate: JupyterLab binds arrows to navigation and "dd" to deletion.
    street.get_by_role("button", name="truck", exact=True).focus()
    for key in ("d", "d", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(street.locator(".pk-card")).to_contain_text(["image 6", "image 5"])
    expect(street.locator(".pk-card canvas")).to_have_count(4)
    street.get_by_role("searchbox").press_sequentially("road")
    expect(street.locator(".pk-classes tbody tr:visible")).to_have_count(1)
    street.get_by_text("Confusion", exact=True).click()
    street.get_by_title("truck → car: 1").get_by_role("button").click()
    street.locator(".pk-card", has_text="image 3").click()
    errors = street.locator(".pk-panels canvas").nth(2)
    wait_for_color(errors, 0.4, 0.5, CAUSE_COLORS["wrong_class"])
    hover_at(errors, 0.4, 0.5)
    expect(street.locator(".pk-details")).to_contain_text("Prediction: car (id 22)")

    click_button(volume, "missed")
    volume.locator(".pk-card").click()
    expect(volume.locator("output")).to_have_text("z = 7")
    volume.get_by_label("Slice along z").fill("10")
    wait_for_color(volume.locator(".pk-panels canvas").last, 0.5, 0.5, BACKGROUND_COLOR)
    volume.locator("label select").select_option("x")
    expect(volume.locator("output")).to_have_text("x = 18")

    models.locator(".pk-classes").get_by_role("button", name="truck").click()
    models.locator(".pk-card").click()
    expect(models.locator(".pk-panels canvas")).to_have_count(5)

    # The downsampled overview omits the single error pixel. Zooming in fetches it.
    slide.get_by_text("The costliest images").click()
    click_button(slide, "0")
    errors = slide.locator(".pk-panels canvas").nth(2)
    errors.focus()
    for _ in range(15):
        page.keyboard.press("+")
    viewport_size = 4800 / 1.5**15
    wait_for_color(
        errors, 0.5 + 1.5 / viewport_size, 0.5 + 1.5 / viewport_size, CAUSE_COLORS["missed"]
    )

    click_button(changed, "missed")
    expect(changed.locator(".pk-card")).to_contain_text("not those that were scored")
