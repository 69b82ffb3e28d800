"""The standard library's values that configs hold, each as one string. A form's tag is its class's name."""

import ipaddress
import os
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Context, Decimal, InvalidOperation
from fractions import Fraction
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID

from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import clip, show
from freetree._formats.forms import NUMPY_TYPE_FORMS
from freetree._formats.values import Form, atom

_DURATION = (
    r"(?P<sign>-?)P(?!$)(?:(?P<weeks>\d+)W)?(?:(?P<days>\d+)D)?"
    r"(?:T(?!$)(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>\d+)(?:\.(?P<fraction>\d{1,6}))?S)?)?"
)


def _match(pattern: str, text: str) -> re.Match[str]:
    if (found := re.fullmatch(pattern, text, re.ASCII)) is None:
        raise ValueError
    return found


def _write_duration(duration: timedelta) -> str:
    size = abs(duration)
    minutes, seconds = divmod(size.seconds, 60)
    counts = minutes // 60, minutes % 60, f"{seconds}.{size.microseconds:06}".rstrip("0").rstrip(".")
    clock = "".join(f"{count}{unit}" for count, unit in zip(counts, "HMS", strict=True) if str(count) != "0")
    body = (f"{size.days}D" if size.days else "") + (clock and f"T{clock}")
    return f"{'-' * (duration.days < 0)}P{body or 'T0S'}"


def _read_duration(text: str) -> timedelta:
    parts = _match(_DURATION, text).groupdict("0")
    sign, fraction = parts.pop("sign"), parts.pop("fraction")
    size = timedelta(microseconds=int(fraction.ljust(6, "0")), **{unit: int(count) for unit, count in parts.items()})
    return -size if sign else size


def _write_moment(moment: datetime | time) -> str:
    if moment.tzinfo is not None and moment.tzinfo.utcoffset(None) is None:  # the offset depends on the date
        raise ValueError("only its offset from UTC would come back, not its time zone; convert it to UTC")
    return moment.isoformat()


def _write_pattern(pattern: re.Pattern[Any]) -> str:
    if type(pattern.pattern) is not str or re.compile(pattern.pattern).flags != pattern.flags:
        raise ValueError('only a str pattern\'s text is stored; give flags inside it, as in "(?i)adam"')
    return pattern.pattern


def _form(name: str, cls: type, example: str, write: Callable[[Any], str] = str, read: Any = None) -> Form:
    def checked(text: str) -> Any:
        try:
            return (read or cls)(text)
        except (ValueError, ArithmeticError, RecursionError, re.error) as error:
            cause = f" ({clip(str(error), 100)})" if isinstance(error, re.error) else ""
            raise ValueError(f"expected a {name} such as {example!r}, got {show(text)}{cause}") from None

    return atom(name, cls, write, checked)


_PATH = _form("pathlib.Path", type(Path()), "runs/a", Path.as_posix)  # which every system reads
_TABLE: list[tuple[Any, ...]] = [
    ("pathlib.PurePosixPath", PurePosixPath, "runs/a"),
    ("pathlib.PureWindowsPath", PureWindowsPath, "C:\\runs"),
    ("datetime.datetime", datetime, "2025-01-31T08:30:00", _write_moment, datetime.fromisoformat),
    ("datetime.date", date, "2025-01-31", date.isoformat, date.fromisoformat),
    ("datetime.time", time, "08:30:00", _write_moment, time.fromisoformat),
    ("datetime.timedelta", timedelta, "P1DT2H30M0.5S", _write_duration, _read_duration),
    ("decimal.Decimal", Decimal, "0.10", str, lambda text: Decimal(text, Context(traps=[InvalidOperation]))),
    # Not an exponent, with which a few characters would ask for a huge number.
    ("fractions.Fraction", Fraction, "1/3", str, lambda text: Fraction(_match(r"-?\d+(?:[/.]\d+)?", text)[0])),
    ("uuid.UUID", UUID, "12345678-1234-5678-1234-567812345678"),
    ("re.Pattern", re.Pattern, "layer[0-9]+", _write_pattern, re.compile),
    (
        "builtins.range",
        range,
        "0:10:2",
        "{0.start}:{0.stop}:{0.step}".format,
        lambda text: range(*map(int, _match(r"(-?\d+):(-?\d+):(-?\d+)", text).groups())),
    ),
    ("ipaddress.IPv4Address", ipaddress.IPv4Address, "192.0.2.1"),
    ("ipaddress.IPv6Address", ipaddress.IPv6Address, "2001:db8::1"),
    ("ipaddress.IPv4Network", ipaddress.IPv4Network, "192.0.2.0/24"),
    ("ipaddress.IPv6Network", ipaddress.IPv6Network, "2001:db8::/32"),
]
_FORMS: dict[type, Form] = {row[1]: _form(*row) for row in _TABLE}
TEXT_FORMS = (_PATH, *_FORMS.values(), *NUMPY_TYPE_FORMS)
_FORMS |= dict.fromkeys([type(Path()), Path, PurePath, os.PathLike], _PATH)


def form_for_hint(cls: type) -> Form | None:
    """The form in which a bare string is read where a hint says `cls`."""
    return NUMPY_TYPE_FORMS[0] if NUMPY.is_dtype_class(cls) else _FORMS.get(cls)
