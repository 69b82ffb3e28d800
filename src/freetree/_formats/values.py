"""Values as JSON. Each stored format is a table of forms for what JSON lacks; `forms.py` has freetree's own."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from freetree._base.errors import show, show_class

MAX_LENGTH = 32 * 2**20  # of a whole text
MAX_NESTING = 100  # of tuples, whose hashing recurses in C, unchecked


class Form(NamedTuple):
    """How one kind of value is written: as an object with just these keys, of which the first is its tag."""

    keys: dict[str, Any]  # each with the class of what it holds
    takes: Callable[[Any], bool]
    to_parts: Callable[[Any, Any], Iterable[Any]]  # of the codec and a value
    from_parts: Callable[..., Any]  # of the codec and the parts; raises ValueError for damage

    @property
    def tag(self) -> str:
        return next(iter(self.keys))

    def write(self, value: Any, codec: "Codec | None" = None) -> dict[str, Any]:
        return dict(zip(self.keys, self.to_parts(codec, value), strict=True))

    def read(self, data: dict[str, Any], codec: "Codec | None" = None) -> Any:
        for key, cls in self.keys.items():
            if not isinstance(data[key], cls):
                raise ValueError(f"got {show(data[key])}" if codec is None else f"{show(data)} is damaged")
        return self.from_parts(codec, *(data[key] for key in self.keys))


def atom(tag: str, takes: Any, write: Callable[[Any], Any], read: Callable[[Any], Any], part: Any = str) -> Form:
    """The form `{tag: part}`, for values that hold no others. `takes` may be their exact class."""
    test = (lambda value: type(value) is takes) if isinstance(takes, type) else takes
    return Form({tag: part}, test, lambda _, value: [write(value)], lambda _, written: read(written))


def form_of(value: Any, forms: Iterable[Form]) -> Form | None:
    return next((form for form in forms if form.takes(value)), None)


def form_in(data: dict[str, Any], forms: Iterable[Form]) -> Form | None:
    return next((form for form in forms if form.keys.keys() == data.keys()), None)


class Codec:
    """Writes or reads the values of one text. A tuple is an array, and the rest go by the subclass's table."""

    forms: Sequence[Form]
    advice = ""  # for a value that has no form
    max_length: float = MAX_LENGTH
    max_nesting = MAX_NESTING
    _length = 0  # at most that of the text: shared tuples and strings can be far larger written out
    _depth = 0

    def is_plain(self, value: Any) -> bool:
        """Whether `json.dumps` is to get the value as it is."""
        raise NotImplementedError

    def check_length(self, length: int) -> None:
        if length > self.max_length:
            raise ValueError(f"the JSON is longer than the limit of {self.max_length:,} characters")

    def count(self, length: int) -> None:
        self._length += length
        self.check_length(self._length)

    def write(self, value: Any) -> Any:
        """What `json.dumps` takes. Raises ValueError."""
        cls = type(value)
        self.count(1 + (len(value) if cls in (str, bytes) else value.bit_length() // 4 if cls is int else 0))
        if self.is_plain(value):
            return value
        if cls is tuple:
            return self.each(self.write, value)
        if (form := form_of(value, self.forms)) is None:
            raise ValueError(f"it holds the {show_class(cls)} {show(value)}; {self.advice}")
        return form.write(value, self)

    def read(self, data: Any) -> Any:
        """The inverse of `write`."""
        if type(data) is list:
            return tuple(self.each(self.read, data))
        if type(data) is not dict:
            return data
        if (form := form_in(data, self.forms)) is None:
            raise ValueError(f"{show(data)} is not a form of key or other value")
        return form.read(data, self)

    def each(self, convert: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Write or read the items of a container, one level down."""
        if self._depth >= self.max_nesting:
            raise ValueError(f"a value has containers nested more than {self.max_nesting} deep, or contains itself")
        self._depth += 1
        try:
            return [convert(item) for item in items]
        finally:
            self._depth -= 1
