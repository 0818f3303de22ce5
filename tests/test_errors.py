import pytest

from pantk.errors import mask_credentials


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("no http://u:pw@host:80/a.zarr.", "no http://u:***@host:80/a.zarr."),
        ("ftp://u:p@ss@host/a@b.zarr", "ftp://u:***@host/a@b.zarr"),
        ("s3://KEY:se/cr+et@bucket/a", "s3://KEY:***@bucket/a"),
        ("simplecache::https://token@host/a", "simplecache::https://***@host/a"),
        ("https://host/a.zarr?sig=abc&se=1 failed", "https://host/a.zarr?*** failed"),
    ],
)
def test_credentials_are_masked(text, expected):
    assert mask_credentials(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "http://host:8000/a@2x.zarr",
        "http://[::1]:80/a@b",
        "abfs://container@account/a.zarr",
        "s3://bucket/run?1.zarr",
    ],
)
def test_urls_without_credentials_are_unchanged(text):
    assert mask_credentials(text) == text
