"""Class JSON of paths, times and the like; whole floats; and exceptions that are not the file's fault."""

import enum
import ipaddress
import json
import os
import re
import signal
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Literal
from uuid import UUID

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.classes.samples import Color, Holder, holder

# Users' files hold these texts and names, so none can change.
TEXTS = [
    (Path, "pathlib.Path", Path("runs/é"), "runs/é"),
    (os.PathLike, "pathlib.Path", Path("/"), "/"),
    (PurePosixPath, "pathlib.PurePosixPath", PurePosixPath("a/b"), "a/b"),
    (PureWindowsPath, "pathlib.PureWindowsPath", PureWindowsPath("C:/a"), "C:\\a"),
    (datetime, "datetime.datetime", datetime(2025, 1, 31, 8, tzinfo=UTC), "2025-01-31T08:00:00+00:00"),
    (date, "datetime.date", date(2025, 1, 31), "2025-01-31"),
    (time, "datetime.time", time(8, 30, 0, 5), "08:30:00.000005"),
    (timedelta, "datetime.timedelta", timedelta(minutes=90), "PT1H30M"),
    (timedelta, "datetime.timedelta", -timedelta(1, 10, 500), "-P1DT10.0005S"),
    (timedelta, "datetime.timedelta", timedelta(0), "PT0S"),
    (Decimal, "decimal.Decimal", Decimal("0.10"), "0.10"),
    (Fraction, "fractions.Fraction", Fraction(-1, 3), "-1/3"),
    (UUID, "uuid.UUID", UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    (re.Pattern[str], "re.Pattern", re.compile("(?i)a+"), "(?i)a+"),
    (range, "builtins.range", range(9, -1, -3), "9:-1:-3"),
    (ipaddress.IPv4Address, "ipaddress.IPv4Address", ipaddress.ip_address("192.0.2.1"), "192.0.2.1"),
    (ipaddress.IPv6Address, "ipaddress.IPv6Address", ipaddress.ip_address("::1"), "::1"),
    (ipaddress.IPv4Network, "ipaddress.IPv4Network", ipaddress.ip_network("192.0.2.0/24"), "192.0.2.0/24"),
    (ipaddress.IPv6Network, "ipaddress.IPv6Network", ipaddress.ip_network("::/0"), "::/0"),
    (np.dtype, "numpy.dtype", np.dtype("float32"), "float32"),
    (np.dtype, "numpy.dtype", np.dtype(">i2"), ">i2"),
    (None, "numpy.dtype.type", np.float16, "float16"),
    (None, "numpy.dtype.type", ml_dtypes.bfloat16, "bfloat16"),
]


def read(hint, data):
    return holder(hint).from_dict({"value": data}).value


def written(hint, value):
    cls = holder(hint)
    text = cls(value).to_json()
    assert repr(cls.from_json(text).value) == repr(value)
    return json.loads(text)["value"]


@pytest.mark.parametrize(("hint", "name", "value", "text"), TEXTS, ids=range(len(TEXTS)))
def test_a_value_is_a_string_under_its_own_hint_and_tagged_under_any_other(hint, name, value, text):
    tagged = {"$class": name, "value": text}
    assert written(Any, value) == tagged
    assert written(int, value) == {"$any": tagged}
    if hint:
        assert written(hint, value) == written(hint | None, value) == text
        assert written(dict[hint, int], {value: 1}) == {text: 1}
        assert written(hint | str, value) == tagged
        assert written(hint | str, text) == text
        assert written(hint, text) == {"$any": text}
        assert written(list[hint] | list[str], [value]) == [tagged]


@given(st.timedeltas() | st.datetimes(timezones=st.sampled_from([None, timezone(-timedelta(hours=3.5))])))
def test_any_duration_or_moment_comes_back(value):
    assert Holder.from_json(Holder(value).to_json()).value == value


def test_a_datetime_stays_one_under_the_hint_date():
    assert written(date, datetime(2025, 1, 31))["$class"] == "datetime.datetime"


@pytest.mark.parametrize(
    ("hint", "text"),
    [
        *((timedelta, text) for text in ["90", "P", "PT", "P1Y", "P1M", "P9999999999D", "PT0.0000001S"]),
        (datetime, "31/01/2025"),
        (Decimal, "ten"),
        (Fraction, "1e999999999"),
        (Fraction, "1/0"),
        (range, "0:1:0"),
        (re.Pattern, "("),
        pytest.param(re.Pattern, "(" * 5000, id="deep"),
    ],
)
def test_text_that_is_not_the_value_is_refused_with_an_example(hint, text):
    with pytest.raises(ValueError, match=rf"at \.value, expected a \w+\.{hint.__name__} such as '.+', got '"):
        read(hint, text)


class Seasonal(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=3 < moment.month < 11)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (datetime(2025, 1, 1, tzinfo=Seasonal()), "not its time zone"),
        (re.compile("a", re.IGNORECASE), "give flags inside it"),
        (np.dtype([("a", "f4")]), "structured"),
        (np.floating, "numbers of one size"),
        (type("Mine", (type(Path()),), {})("a"), "store a name"),
    ],
    ids=range(5),
)
def test_what_text_would_not_bring_back_is_not_saved(value, cause):
    with pytest.raises(TypeError, match=cause):
        Holder(value).to_json()


@pytest.mark.parametrize(
    ("hint", "data", "value"),
    [
        (int, 1200.0, 1200),
        (int | None, 1e4, 10_000),
        (tuple[int, ...], [-0.0], (0,)),
        (Literal[1, 2], 2.0, 2),
        (int | Color, 3.0, 3),
        (list[int] | list[str], [1.0], [1]),
    ],
)
def test_a_whole_float_is_read_as_the_int_that_the_hint_asks_for(hint, data, value):
    assert repr(read(hint, data)) == repr(value)


@pytest.mark.parametrize("text", ["1.5", "9007199254740993.0", "1e23", "Infinity", "NaN", "true"])
def test_a_float_that_is_not_surely_an_int_is_refused(text):
    with pytest.raises(ValueError, match="expected int, got"):
        holder(int).from_json(f'{{"value": {text}}}')


@pytest.mark.parametrize(
    ("hint", "data", "value"),
    [
        (int | float, 1.0, 1.0),
        (list[int] | list[float], [1.0], [1.0]),
        (list[list[Path] | set[int]] | list[list[str]], [["a"]], [["a"]]),
        (Path | Color, "red", Color.RED),
        (Any, {"$path": "a", "$date": "b"}, {"$path": "a", "$date": "b"}),
        (Any, {"pathlib.Path": "a"}, {"pathlib.Path": "a"}),
    ],
)
def test_what_could_be_read_without_converting_is_not_converted(hint, data, value):
    assert repr(read(hint, data)) == repr(value)


def interrupt(*_):
    signal.raise_signal(signal.SIGUSR1)


@dataclass
class Checked:
    size: int = 0
    __post_init__ = interrupt


class Lenient(enum.Enum):
    A = "a"
    _missing_ = classmethod(interrupt)


@pytest.mark.parametrize("error", [TimeoutError("alarm"), ValueError("alarm")], ids=repr)
@pytest.mark.parametrize(
    ("hint", "data"), [(Checked, {}), (Checked | dict, {}), (Lenient, "b"), (Lenient | Color, "red")], ids=range(4)
)
def test_a_signal_handlers_exception_is_not_taken_for_a_misfit(hint, data, error):
    def handler(number, frame):
        raise error

    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(type(error)) as caught:
            read(hint, data)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert caught.value is error
