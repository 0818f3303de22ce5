"""After an interrupt at any step, the target is the complete old or the complete new output."""

import itertools
import os
import signal
import sys
import threading

import pytest

import pantk
from pantk.core import interrupts
from pantk.formats import safe_write

TRUTH, OLD, NEW = [[1, 1, 1, 1]], [[1, 1, 1, 0]], [[1, 1, 1, 1]]
SYSTEM_CALLS = ("fsync", "link", "rename", "replace", "unlink", "rmdir", "mkdir")


def read_labels_pq(path):
    return pantk.evaluate(TRUTH, path).pq


def read_report_pq(path):
    text = path.read_text("utf-8")
    assert text.endswith("</html>\n")
    return 1 if "There are no errors" in text else 0.75


def write_rle(labels, path):
    pantk.to_coco(labels, path, format="rle", overwrite=True)


def write_png(labels, path):
    pantk.to_coco(labels, path, overwrite=True)


def write_store(labels, path):
    pantk.to_zarr(labels, path, overwrite=True)


def write_result(labels, path):
    pantk.evaluate(TRUTH, labels).save(path, overwrite=True)


def write_report(labels, path):
    pantk.evaluate(TRUTH, labels).to_html(path, worst=0, overwrite=True)


@pytest.mark.parametrize(
    ("name", "write_old", "write_new", "read_pq"),
    [
        ("a.json", write_png, write_png, read_labels_pq),
        ("a.json", write_png, write_rle, read_labels_pq),
        ("a.json", write_rle, write_png, read_labels_pq),
        ("a.zarr", write_store, write_store, read_labels_pq),
        ("a.zarr", write_result, write_result, lambda path: pantk.open_result(path).pq),
        ("a.html", write_report, write_report, read_report_pq),
    ],
)
def test_write_is_atomic_under_interrupt_after_each_system_call(
    tmp_path, name, write_old, write_new, read_pq
):
    outcomes = set()
    for step in itertools.count():
        target = tmp_path / str(step) / name
        write_old(OLD, target)
        call_indices = itertools.count()

        def wrap(function, step=step, call_indices=call_indices):
            def call_then_interrupt(*arguments, **options):
                result = function(*arguments, **options)
                is_main = threading.current_thread() is threading.main_thread()
                # shutil.rmtree passes dir_fd, and would add one equivalent step for each chunk.
                if is_main and not options.get("dir_fd") and next(call_indices) == step:
                    signal.raise_signal(signal.SIGINT)
                return result

            return call_then_interrupt

        with pytest.MonkeyPatch.context() as patch:
            for call in SYSTEM_CALLS:
                patch.setattr(os, call, wrap(getattr(os, call)))
            try:
                write_new(NEW, target)
            except KeyboardInterrupt:
                outcomes.add(read_pq(target))
            else:
                assert next(call_indices) <= step, "the interrupt was swallowed"
                break
        assert not list(target.parent.glob(".*"))
    assert step >= 3
    assert 1 in outcomes <= {0.75, 1}


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_write_is_atomic_under_interrupt_at_each_line(tmp_path, signal_number):
    traced_files, outcomes = {safe_write.__file__, interrupts.__file__}, set()
    original_handler = signal.signal(signal_number, signal.default_int_handler)
    original_trace = sys.gettrace()

    def write(directory, text):
        targets = directory / "pngs", directory / "a.json"
        with safe_write.write_atomically(*targets, check=lambda: None) as (
            png_directory,
            json_path,
        ):
            png_directory.mkdir()
            (png_directory / "1.png").write_text(text)
            json_path.write_text(text)

    try:
        for step in itertools.count():
            write(directory := tmp_path / str(step), "old")
            line_indices = itertools.count()

            def trace(frame, event, argument, step=step, line_indices=line_indices):
                if frame.f_code.co_filename not in traced_files:
                    return None
                if event == "line" and next(line_indices) == step:
                    signal.raise_signal(signal_number)
                return trace

            sys.settrace(trace)
            try:
                write(directory, "new")
                break
            except KeyboardInterrupt:
                pass
            finally:
                sys.settrace(original_trace)
            assert sorted(os.listdir(directory)) == ["a.json", "pngs"]
            outcomes.add(tuple((directory / n).read_text() for n in ("a.json", "pngs/1.png")))
            assert signal.getsignal(signal_number) is signal.default_int_handler
    finally:
        signal.signal(signal_number, original_handler)
    assert next(line_indices) <= step, "the interrupt was swallowed"
    assert outcomes == {("old", "old"), ("new", "new")}
