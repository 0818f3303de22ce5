"""Stores on S3, served by moto, and over plain HTTP. Both servers listen on 127.0.0.1 only."""

import base64
import copy
import json
import pickle
import signal
import threading
import traceback
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import dask.array as da
import numpy as np
import pytest
import s3fs
import xarray as xr
import zarr
from helpers import assert_same_counts, write_random_set
from moto.server import ThreadedMotoServer

import pantk
from pantk.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
PIXELS = [[1, 1, 0, 2]]


@pytest.fixture(scope="module")
def storage_options():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = "http://{}:{}".format(*server.get_host_and_port())
        yield {"key": "dummy", "secret": "dummy", "endpoint_url": endpoint}
        server.stop()


@pytest.fixture
def s3(storage_options):
    return s3fs.S3FileSystem(**storage_options)


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


def list_keys(s3, url):
    s3.invalidate_cache()
    return s3.find(url)


def make_labels_with_callback(callback):
    """Lazy labels that call `callback` while they are being written."""
    pixels = da.ones((1, 4), dtype=int).map_blocks(
        lambda block: (callback(), block)[1], meta=np.empty((0, 0), int)
    )
    return pantk.from_arrays(pixels)


def test_cli_round_trips_labels_and_results_through_s3(bucket, storage_options, tmp_path, s3):
    truth, pred = write_random_set(tmp_path, 4, seed=1)
    storage_arguments = ["--storage-options", json.dumps(storage_options)]
    assert main(["convert", str(truth), f"{bucket}/t.zarr", *storage_arguments]) == 0
    arguments = ["--gt", f"{bucket}/t.zarr", "--pred", str(pred), "--save", f"{bucket}/r.zarr"]
    assert main(["eval", *arguments, *storage_arguments]) == 0
    result = pantk.open_result(f"{bucket}/r.zarr", storage_options=storage_options)
    assert_same_counts(result, pantk.evaluate(truth, pred))
    stored = pantk.open_zarr(f"{bucket}/t.zarr", storage_options=storage_options)
    assert "dummy" not in repr(stored) + str(stored.attrs)
    with pytest.raises(FileExistsError, match="being read"):
        pantk.to_zarr(stored, f"{bucket}/t.zarr/", overwrite=True, storage_options=storage_options)
    assert {key.split("/")[1] for key in list_keys(s3, bucket)} == {"t.zarr", "r.zarr"}


@pytest.mark.parametrize("name", ["exp[1].zarr", "exp*.zarr", "exp?.zarr"])
def test_glob_characters_in_store_names_are_literal(bucket, storage_options, s3, name):
    write = partial(pantk.to_zarr, storage_options=storage_options)
    write(PIXELS, f"{bucket}/exp1.zarr")
    before = list_keys(s3, bucket)
    with pytest.raises(ZeroDivisionError):
        write(make_labels_with_callback(lambda: 1 / 0), f"{bucket}/{name}")
    assert list_keys(s3, bucket) == before
    write([[3]], f"{bucket}/{name}")
    write([[4]], f"{bucket}/{name}", overwrite=True)
    for store_name, pixels in (("exp1.zarr", PIXELS), (name, [[4]])):
        dataset = pantk.open_zarr(f"{bucket}/{store_name}", storage_options=storage_options)
        assert dataset.labels.values.tolist() == [pixels]


def test_stale_listing_cache_does_not_allow_overwrite(bucket, storage_options, s3):
    s3.pipe_file(f"{bucket}/readme", b"")
    s3.ls(bucket)
    xr.Dataset({"mine": ("x", [1, 2])}).to_zarr(f"{bucket}/a.zarr", storage_options=storage_options)
    with pytest.raises(FileExistsError, match="not pantk's own"):
        pantk.to_zarr(PIXELS, f"{bucket}/a.zarr", storage_options=storage_options)
    assert list(xr.open_zarr(f"{bucket}/a.zarr", storage_options=storage_options)) == ["mine"]


def test_s3_write_preserves_foreign_files(bucket, storage_options, s3):
    url, write = f"{bucket}/a.zarr", partial(pantk.to_zarr, storage_options=storage_options)
    with pytest.raises(FileExistsError, match=r"kept at s3://.*/\.a\.zarr\.draft-"):
        write(make_labels_with_callback(lambda: write(PIXELS, url)), url)
    assert pantk.open_zarr(url, storage_options=storage_options).labels.values.tolist() == [PIXELS]
    s3.pipe_file(f"{url}/model.pt", b"weights")
    with pytest.raises(FileExistsError, match=r"model\.pt"):
        write([[3]], url, overwrite=True)
    s3.pipe_file(f"{bucket}/file.zarr", b"mine")
    s3.pipe_file(f"{bucket}/.busy.zarr.lock", b"")
    for name, pattern in (("file.zarr", "not pantk's own"), ("busy.zarr", "Another write holds")):
        with pytest.raises(FileExistsError, match=pattern):
            write([[3]], f"{bucket}/{name}", overwrite=True)


class NoListingHandler(SimpleHTTPRequestHandler):
    def list_directory(self, path):
        self.send_error(404)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def base_url(tmp_path):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(NoListingHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_http_stores_open_without_directory_listing(tmp_path, base_url):
    truth, pred = write_random_set(tmp_path, 4, seed=1)
    expected = pantk.evaluate(pantk.open_coco(truth).assign_coords(city=("image", [*"abab"])), pred)
    pantk.to_zarr(
        pantk.open_coco(truth).assign_coords(city=("image", [*"abab"])), tmp_path / "t.zarr"
    )
    expected.save(tmp_path / "r.zarr")
    zarr.create_array(tmp_path / "plain.zarr", data=np.array(PIXELS))
    for result in (
        pantk.evaluate(f"{base_url}/t.zarr", pred),
        pantk.open_result(f"{base_url}/r.zarr"),
    ):
        assert_same_counts(result, expected)
        assert result.per_image.city.values.tolist() == [*"abab"]
    assert pantk.evaluate(f"{base_url}/plain.zarr", PIXELS).pq == 1
    (tmp_path / "r.zarr/pairs_pixels/c/0").unlink()
    with pytest.raises(OSError, match=r"r\.zarr is incomplete"):
        pantk.open_result(f"{base_url}/r.zarr")


def test_percent_encoded_file_urls_round_trip(tmp_path):
    directory = tmp_path / "Zürich 100% #1"
    pantk.to_zarr(PIXELS, (directory / "a.zarr").as_uri())
    pantk.evaluate((directory / "a.zarr").as_uri(), PIXELS).save(directory / "r.zarr")
    assert pantk.open_result((directory / "r.zarr").as_uri()).pq == 1
    assert list(tmp_path.iterdir()) == [directory]


@pytest.mark.parametrize("character", "#?")
def test_s3_urls_keep_fragment_and_query_characters(bucket, storage_options, character):
    urls = [f"{bucket}/run{character}{number}.zarr" for number in (1, 2)]
    for number, url in enumerate(urls, 1):
        pantk.to_zarr([[number]], url, overwrite=True, storage_options=storage_options)
    stored = [
        pantk.open_zarr(url, storage_options=storage_options).labels.values.item() for url in urls
    ]
    assert stored == [1, 2]


def test_interrupt_during_copy_leaves_complete_new_store(bucket, storage_options, s3, monkeypatch):
    from pantk.formats.zarr import stores

    pantk.to_zarr([[7]], f"{bucket}/a.zarr", storage_options=storage_options)
    in_parallel = stores.run_in_threads

    def call_then_interrupt(*arguments):
        in_parallel(*arguments)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(stores, "run_in_threads", call_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        pantk.to_zarr(PIXELS, f"{bucket}/a.zarr", overwrite=True, storage_options=storage_options)
    stored = pantk.open_zarr(f"{bucket}/a.zarr", storage_options=storage_options)
    assert stored.labels.values.tolist() == [PIXELS]
    assert list_keys(s3, bucket) == list_keys(s3, f"{bucket}/a.zarr")


@pytest.fixture(params=["pantk", "plain"])
def private_truth(request, bucket, storage_options):
    url = f"{bucket}/truth.zarr"
    if request.param == "pantk":
        pantk.to_zarr(PIXELS, url, storage_options=storage_options)
    else:
        zarr.create_array(url, data=np.array(PIXELS), storage_options=storage_options)
    credentials = storage_options | {"key": "private-key", "secret": "private-secret"}
    return pantk.open_zarr(url, storage_options=credentials)


def test_pickled_evaluator_has_no_storage_options(private_truth):
    evaluator = pantk.Evaluator(private_truth)
    evaluator.update(PIXELS, image_ids=private_truth.image.values)
    pickled = pickle.dumps(evaluator)
    assert b"private-" not in pickled + pickle.dumps(evaluator.result())
    assert pickle.loads(pickled).result().pq == 1
    with pytest.raises(pantk.InputError, match="credentials"):
        pickle.loads(pickled).update(PIXELS, image_ids=private_truth.image.values)


def test_pickled_torch_metric_has_no_storage_options(private_truth):
    pytest.importorskip("torchmetrics")
    metric = copy.deepcopy(pantk.torch.PanopticQuality(categories=private_truth))
    metric.update(np.array(PIXELS), image_ids=private_truth.image.values)
    pickled = pickle.dumps(metric)
    assert b"private-" not in pickled
    assert pickle.loads(pickled).compute() == 1
    with pytest.raises(pantk.InputError, match="credentials"):
        pickle.loads(pickled).update(np.array(PIXELS), image_ids=private_truth.image.values)


PASSWORD = "hunter2"


@pytest.fixture
def protected_host(tmp_path):
    """The address of an HTTP server for `tmp_path` that requires basic authentication."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            token = base64.b64encode(f"user:{PASSWORD}".encode()).decode()
            if self.headers["Authorization"] != f"Basic {token}":
                return self.send_error(401)
            return super().send_head()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_url_password_is_used_but_never_shown_or_stored(protected_host, tmp_path):
    pantk.to_zarr(PIXELS, tmp_path / "a.zarr")
    url = f"http://user:{PASSWORD}@{protected_host}/a.zarr"
    truth = pantk.open_zarr(url)
    result = pantk.evaluate(truth, url)
    assert result.pq == 1
    result.to_html(tmp_path / "report.html")
    result.save(tmp_path / "result.zarr")
    pantk.to_zarr(truth, tmp_path / "copy.zarr")
    outputs = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    outputs += [(repr(truth) + truth._repr_html_()).encode(), pickle.dumps(pantk.Evaluator(truth))]
    assert not any(PASSWORD.encode() in output for output in outputs)


@pytest.mark.parametrize("password", [PASSWORD, f"{PASSWORD}-expired", f"a@{PASSWORD}"])
@pytest.mark.parametrize(
    "call",
    [
        pantk.open_zarr,
        pantk.open_result,
        pantk.open_coco,
        lambda url: pantk.open_zarr([url, url]),
        lambda url: pantk.to_zarr(PIXELS, url),
        lambda url: pantk.to_coco(PIXELS, url),
        lambda url: pantk.evaluate(PIXELS, PIXELS).to_html(url),
    ],
)
def test_url_password_is_masked_in_tracebacks(protected_host, call, password):
    with pytest.raises(pantk.InputError) as raised:
        call(f"http://user:{password}@{protected_host}/absent.zarr")
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    assert f"user:***@{protected_host}" in str(raised.value)


def test_url_password_is_masked_by_the_command(protected_host, capsys):
    url = f"http://user:{PASSWORD}@{protected_host}/absent.zarr"
    assert main(["eval", "--gt", url, "--pred", url]) == 1
    assert "user:***@" in (stderr := capsys.readouterr().err)
    assert PASSWORD not in stderr
