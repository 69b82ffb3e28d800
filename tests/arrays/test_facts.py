from types import SimpleNamespace

import numpy as np
import pytest

from freetree._arrays.facts import count_bytes, view_key

BASE = np.arange(16.0).reshape(4, 4)


@pytest.mark.parametrize("view", [BASE[:], BASE.view(), BASE.T.T, BASE.ravel().reshape(4, 4)])
def test_the_same_view_has_the_same_key(view):
    assert view_key(view) == view_key(BASE)


def test_other_views_and_other_memory_have_other_keys():
    masked = [np.ma.array(BASE, mask=flag) for flag in (False, True)]
    views = [BASE, BASE.T, BASE[1:], BASE[:3], BASE[::-1], BASE.ravel(), BASE.view("int64"), BASE.copy(), *masked]
    views += [BASE[:0], BASE[:0], "text", np.float32]
    assert len(set(map(view_key, views))) == len(views)


@pytest.mark.parametrize(
    ("value", "size"),
    [
        (BASE, 128),
        (memoryview(b"abc"), 3),
        (SimpleNamespace(shape=[7], dtype="float16"), 14),
        (SimpleNamespace(shape=(None, 2), dtype=np.dtype("int8")), None),
        (SimpleNamespace(shape=(2,), dtype="no such dtype"), None),
        (np.float32, None),
        ("text", None),
    ],
)
def test_a_size_is_nbytes_or_else_from_shape_and_dtype(value, size):
    assert count_bytes(value) == size
