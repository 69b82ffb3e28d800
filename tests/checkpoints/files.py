"""safetensors files put together by hand."""

import json

import pytest

from freetree import tree_load


def entry(shape=(1,), start=0, end=4, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def join(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def split(content):
    end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:end]), content[end:]


def refusal(path, **options):
    """What loading says after the file's name."""
    with pytest.raises(ValueError) as caught:
        tree_load(path, **options)
    start, _, cause = str(caught.value).partition(f"{str(path)!r}: ")
    assert start == "cannot load "
    assert len(cause) < 1500
    return cause
