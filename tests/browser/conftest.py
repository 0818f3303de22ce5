"""Chromium fixtures. Requests to any host other than 127.0.0.1 are aborted."""

import functools
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module

import pytest

BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("PANTK_REQUIRE_BROWSER") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def require_module():
    def import_or_skip(module):
        try:
            return import_module(module)
        except ImportError:
            skip_or_fail(f"no {module}: pip install --group browser")

    return import_or_skip


@pytest.fixture(scope="module")  # Playwright's event loop must end before notebooks are run
def browser(require_module):
    executable = shutil.which(os.environ.get("PANTK_BROWSER", "chromium"))
    if executable is None:
        skip_or_fail("no browser: put chromium on PATH, or name one in PANTK_BROWSER")
    with require_module("playwright.sync_api").sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=BROWSER_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def expect(require_module):
    playwright_expect = require_module("playwright.sync_api").expect
    playwright_expect.set_options(timeout=30_000)
    return playwright_expect


@pytest.fixture
def new_page(browser):
    contexts = []

    def create_page(**options):
        contexts.append(
            browser.new_context(**{"viewport": {"width": 800, "height": 900}} | options)
        )
        contexts[-1].route(
            lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort()
        )
        return contexts[-1].new_page()

    yield create_page
    for context in contexts:
        context.close()


class SilentRequestHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def open_report(new_page, tmp_path):
    """Yield a function that opens a report. Page errors and further requests fail the test."""
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SilentRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    url, errors = f"http://127.0.0.1:{server.server_port}/report.html", []

    def write_and_open(source, context=None, **options):
        source.to_html(tmp_path / "report.html", overwrite=True, **options)
        page = new_page(**context or {})
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith((url, "data:")) or errors.append(request.url),
        )
        page.goto(url)
        return page

    yield write_and_open
    server.shutdown()
    server.server_close()
    assert errors == []
