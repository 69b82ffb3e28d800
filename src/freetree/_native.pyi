from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Final, NoReturn, Self, TypeAlias, final

from freetree._core.records import Record
from freetree._core.treedef import TreeDef

# Node kinds.
LEAF: Final[int]
NONE: Final[int]
TUPLE: Final[int]
LIST: Final[int]
DEQUE: Final[int]
DICT: Final[int]
ORDERED_DICT: Final[int]
DEFAULT_DICT: Final[int]
FROZEN_DICT: Final[int]
NAMEDTUPLE: Final[int]
DATACLASS: Final[int]
CUSTOM: Final[int]

# Dict orders.
ORDER_SORTED: Final[int]  # sorted leaves; rebuilt in insertion order
ORDER_INSERTION: Final[int]
ORDER_SORTED_ALWAYS: Final[int]  # rebuilt in sorted order too

# The bits of a `mode`, for `align` and `map`.
PLAIN: Final[int]
WITH_PATH: Final[int]
IS_LEAF_TAKES_PATH: Final[int]  # includes WITH_PATH
STRICT: Final[int]
KEYS_ONLY: Final[int]  # read custom nodes' own keys, as WITH_PATH does, but make no paths
LAZY_PATHS: Final[int]  # `align` gives a deep tree's paths as `_lazy_paths` does
KEEP_HOLES: Final[int]  # HOLE is a leaf

CACHE_BYTES: Final[int]

_Path: TypeAlias = tuple[Any, ...]
_Predicate: TypeAlias = Callable[..., object] | None

@final
class SequenceKey:
    """A position in a list, tuple or deque.

    >>> tree_leaves_with_path(["a"])
    [((SequenceKey(idx=0),), 'a')]
    """

    __match_args__ = ("idx",)
    def __new__(cls, idx: int) -> Self: ...
    @property
    def idx(self) -> int:
        """The index, from 0."""

@final
class DictKey:
    """A key of a mapping.

    >>> tree_leaves_with_path({"w": 1})
    [((DictKey(key='w'),), 1)]
    """

    __match_args__ = ("key",)
    def __new__(cls, key: Any) -> Self: ...
    @property
    def key(self) -> Any:
        """The key itself, of any hashable class."""

@final
class GetAttrKey:
    """A field of a namedtuple or dataclass.

    >>> keystr([GetAttrKey("encoder"), GetAttrKey("bias")])
    '.encoder.bias'
    """

    __match_args__ = ("name",)
    def __new__(cls, name: str) -> Self: ...
    @property
    def name(self) -> str:
        """The field's name."""

@final
class FlattenedIndexKey:
    """A child of a custom node that has no keys.

    >>> keystr([FlattenedIndexKey(1)])
    '[<flat index 1>]'
    """

    __match_args__ = ("key",)
    def __new__(cls, key: int) -> Self: ...
    @property
    def key(self) -> int:
        """The child's index, from 0."""

@final
class KeyOrder:
    keys: Final[tuple[Any, ...]]  # in leaf order
    built_keys: Final[tuple[Any, ...]]  # in the order of a rebuilt dict
    order: Final[tuple[int, ...]]  # for each leaf position, the index in built_keys
    def __new__(cls, keys: tuple[Any, ...], order: tuple[int, ...] | None = None) -> Self:
        """Takes `built_keys` and `order`."""

    def __getitem__(self, index: int, /) -> Any:
        """`keys[index]`, without making that tuple. The index cannot be negative."""

@final
class Registration:
    cls: Final[type]
    kind: Final[int]
    flatten: Final[Any]
    unflatten: Final[Any]
    flatten_with_keys: Final[Any]
    fields: Final[tuple[str, ...]]
    static_fields: Final[tuple[str, ...]]
    storage: Final[tuple[tuple[str, int, Any], ...]]
    init_names: Final[tuple[str, ...]]
    guard: Final[Callable[[Any], None] | None]
    watch: Final[Callable[[str, Any], bool] | None]
    serialized_name: Final[str | None]
    bad_result: Final[type[Exception]]
    shortcut: Final[Registration | None]
    shortcut_aux: Final[Any]
    shortcut_unless: Final[Any]
    shortcut_then: Final[str | None]
    path_keys: Final[tuple[GetAttrKey, ...]]
    subclasses: Final[bool]
    compare_aux: Final[bool]
    call_class: Final[bool]
    entries: Final[bool]
    def __new__(
        _cls,
        cls: type,
        kind: int,
        flatten: Any = None,
        unflatten: Any = None,
        flatten_with_keys: Any = None,
        *,
        fields: tuple[str, ...] = (),  # the children's names
        static_fields: tuple[str, ...] = (),
        # In declaration order: name, index in fields + static_fields, slot descriptor or None.
        storage: tuple[tuple[str, int, Any], ...] = (),
        init_names: tuple[str, ...] = (),  # the constructor's keywords for fields + static_fields
        guard: Callable[[Any], None] | None = None,  # raises if an instance has state besides its fields
        serialized_name: str | None = None,
        bad_result: type[Exception] = ...,  # raised when a flatten function returns rubbish
        subclasses: bool = False,
        compare_aux: bool = True,  # aux data counts in equality
        call_class: bool = False,  # rebuild through the constructor
        direct: bool = False,  # no descriptor or __getattribute__ stands before the fields
        always_guard: bool = False,  # not only when __dict__ holds something else
        derived: bool = False,  # no registry owns it
        # For a custom node: a dataclass registration that reads and rebuilds it in place of its functions, which
        # must agree with it, keys included. If that has a guard, it reads only instances that hold exactly its fields.
        shortcut: Registration | None = None,
        shortcut_aux: Any = None,  # the aux data; if the shortcut has static fields, a tuple that their values extend
        shortcut_unless: Any = None,  # the functions are called whenever a field holds this object
        shortcut_then: str = ...,  # a method that is called on each object that the shortcut has built
        # Sees the name and value of a static field that holds a callable, until it returns True for its class.
        watch: Callable[[str, Any], bool] | None = None,
        # `flatten` may return path entries as a third item. A node then stores (aux, a tuple of them or None).
        entries: bool = False,
    ) -> Self: ...

@final
class Exporter:
    """Stands in for two functions, which it calls only for what is not a dataclass node in `registry`.

    Such a node's aux data is `aux_type((registry, registration, *static_values))`.
    """

    other_flatten: Final[Any]
    def __new__(
        cls,
        registry: RegistryCore,
        node_type: type,
        aux_type: type[tuple[Any, ...]],
        flatten: Callable[[Any], Any],
        unflatten: Callable[[Any, Any], Any],
        /,
    ) -> Self: ...
    def flatten(self, node: Any, /) -> tuple[Any, Any]: ...
    def unflatten(self, aux: Any, children: Any, /) -> Any: ...

@final
class Direct:
    def __new__(
        cls,
        function: Callable[..., Any],
        target: Callable[..., Any],
        maps: bool,
        registry: RegistryCore | None = None,
        unless: list[Any] = ...,
    ) -> Self:
        """Calls without options go to `target`, with `registry`, while the list `unless` is empty."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

@final
class Store:
    nbytes: Final[int]

class RegistryCore:
    _parent: Final[Any]
    _above: Final[Any]  # the parent, or else the lender
    _registrations: Final[dict[int, Registration]]
    _store: Final[Store]
    _table_address: Final[int]
    _version: Final[int | None]  # differs after any change here, above or in a followed dict; None during one
    _max_depth: Final[int]
    _max_nodes: Final[int]
    _dict_order: Final[int]
    _pair_dicts: Final[bool]
    def __new__(
        cls,
        parent: RegistryCore | None,
        builtins: tuple[type, ...],
        dict_order: int,
        pair_dicts: bool,
        treedef_type: type[TreeDefCore],
        max_depth: int,
        max_nodes: int,
        lender: RegistryCore | None = None,
    ) -> Self: ...
    def _follow(self, foreign: dict[Any, Any], /) -> None: ...

class TreeDefCore:
    _registry: Final[Any]
    @property
    def num_leaves(self) -> int:
        """The number of leaves."""

    @property
    def num_nodes(self) -> int:
        """The number of containers and leaves."""

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """Build a tree from any iterable of leaves. Too few, or too many, raise ValueError.

        >>> tree_structure({"w": [0, 0]}).unflatten(range(2))
        {'w': [0, 1]}
        """

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """List what `tree` has at each of this treedef's leaves.

        >>> tree_structure([0, 0]).flatten_up_to([(1, 2), 3])
        [(1, 2), 3]
        """

    def children(self) -> list[Self]:
        """List the treedefs of the root's children.

        >>> tree_structure({"a": [0], "b": 0}).children()
        [TreeDef([*]), TreeDef(*)]
        """

    def _child(self, index: int, /) -> Self: ...
    def _records(self, most: int = ..., /) -> list[Record]: ...
    def _paths(
        self, wanted: tuple[int, ...] = ..., *, tree: Any = ..., of_nodes: bool = False, bare: bool = False
    ) -> tuple[_Path, ...]:
        """Paths of all leaves, of ascending leaves, or of ascending records; custom keys come from `tree`.

        A `bare` key is a dict's key, a dataclass's field name, a node's own entry, or else an int."""
    def _lazy_paths(self, tree: Any, /) -> Sequence[_Path]:
        """The leaves' paths, each made when it is asked for by its index; custom keys come from `tree`."""

def flatten(registry: RegistryCore | None, tree: Any, is_leaf: _Predicate, /) -> tuple[list[Any], TreeDef]: ...
def leaves(registry: RegistryCore | None, tree: Any, is_leaf: _Predicate, /) -> list[Any]: ...
def structure(registry: RegistryCore | None, tree: Any, is_leaf: _Predicate, /) -> TreeDef: ...
def opens(registry: RegistryCore | None, tree: Any, /) -> bool:
    """Whether `tree` is a node, by the walker's cached classification of its class. It is not read."""

def iterate(registry: RegistryCore | None, tree: Any, is_leaf: _Predicate, /) -> Iterator[Any]: ...
def flatten_with_path(
    registry: RegistryCore | None, tree: Any, is_leaf: _Predicate, is_leaf_takes_path: bool, /
) -> tuple[list[tuple[_Path, Any]], TreeDef]: ...
def align(
    registry: RegistryCore | None,
    tree: Any,
    is_leaf: _Predicate,
    rest: tuple[Any, ...],
    mode: int,
    /,
) -> tuple[TreeDef, list[list[Any]], tuple[_Path, ...] | None]:
    """The first tree's treedef, a fresh list of leaves for each tree, and the paths if asked for."""

def align_labelled(
    registry: RegistryCore | None,
    tree: Any,
    is_leaf: _Predicate,
    rest: tuple[Any, ...],
    mode: int,
    key_value: Callable[[Any], Any],
    /,
) -> tuple[TreeDef, list[list[Any]], tuple[_Path, ...] | None, tuple[bytes, tuple[tuple[str | int, ...], ...]]]:
    """`align`, and the first tree's labels: see csrc/api/labels.h. `mode` needs WITH_PATH or KEYS_ONLY."""

def map(
    registry: RegistryCore | None,
    tree: Any,
    is_leaf: _Predicate,
    rest: tuple[Any, ...],
    mode: int,
    f: Callable[..., Any],
    /,
) -> Any: ...
def map_chosen(
    registry: RegistryCore | None,
    tree: Any,
    is_leaf: _Predicate,
    rest: tuple[Any, ...],
    mode: int,
    f: Callable[..., Any],
    key_value: Callable[[Any], Any] | None,
    choose: Callable[[TreeDef, Any, Any], Iterable[int]],
    /,
) -> Any:
    """`map` over the leaves that `choose(treedef, labels, paths)` lists. With no `key_value`, it gets the leaves."""

def assemble(registry: RegistryCore | None, records: Iterable[Record | TreeDefCore], /) -> TreeDef: ...
def store_numbers(numbers: tuple[Any, ...], cls: type, vector: object, /) -> bool: ...
def join_arrays(
    arrays: tuple[Any, ...], cls: type, dtype: Any, item_size: int, empty: Callable[[int, Any], Any], /
) -> tuple[Any, bytes] | None:
    """Small contiguous NumPy arrays of one dtype end to end, with each one's ndim and shape packed; else None."""

def fast_paths() -> dict[str, bool]:
    """Which of the paths that rest on CPython's internals passed their tests at import."""

def reset_lock(shared: object, /) -> None: ...
def set_up(default_registry: RegistryCore, hole: object, record_type: type[Record], /) -> None: ...
def is_ordinary(error: BaseException, /) -> bool:
    """Whether `error` is of one of the very classes with which Python refuses a value, such as TypeError. Any other,
    such as the timeout that a signal handler raises, is no answer from the code that it came out of."""

# The executor. Why a job stopped, if it was for no failure:
TIMED_OUT: Final[int]
CANCELLED: Final[int]

@final
class Pool:
    def __new__(
        cls,
        workers: int,
        launch: Callable[[tuple[Callable[[], None]]], object],
        *,
        shared: bool = ...,
        owner: Any = ...,
    ) -> Self: ...
    def close(self, cancel: bool, /) -> bool: ...

@final
class Job:
    def __new__(
        cls,
        pool: Pool,
        function: Callable[..., Any],
        columns: list[list[Any]],
        /,
        *,
        context: Callable[[], Any] | None = None,
        progress: Callable[[int, int], object] | None = None,
        weights: array[float] | None = None,
        stages: array[int] | None = None,
        max_bytes: float = ...,
        timeout: float = ...,
        collect: bool = False,
        confined: bool = False,
        stream: bool = False,
        slots: int = ...,
        ordered: bool = False,
        weigh: Callable[..., float] | None = None,
        estimate: Callable[..., float] | None = None,
    ) -> Self: ...
    def run(self) -> None: ...
    def run_on_pool(self) -> None: ...
    def start(self, on_end: Callable[[], object] | None, /) -> None: ...
    def wait(self, timeout: float | None, /) -> bool: ...
    def next(self) -> tuple[int, Any] | None: ...
    def cancel(self) -> None: ...
    def cancelled(self) -> bool: ...
    def host(self, function: Callable[[], Any], /) -> Any: ...
    def outcome(self) -> tuple[list[Any], list[int], BaseException | None, int]: ...

class Stream:
    def __new__(
        cls,
        job: Job,
        sources: tuple[Iterator[Any], ...],
        least: int,
        ordered: bool,
        progress: Callable[[int], object] | None,
    ) -> Self: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def close(self) -> None: ...

UNFINISHED: Final[object]  # in an outcome, the value of a row that did not finish

def current_job() -> Job | None: ...
def order_sharers(
    columns: list[list[Any]], written: tuple[bool, ...] | None, reader_for: Callable[..., object], registry: object, /
) -> tuple[bytes, bytes] | None: ...
def learn_ndarray(numpy_api: object, /) -> bool: ...
def large_arrays(numpy_api: object, column: list[Any], elements: int, size: int, /) -> list[int]: ...
def with_result_memory(numpy_api: object, function: Callable[..., Any], /, *arguments: Any) -> Any: ...
def advise_huge_pages(address: int, size: int, /) -> None: ...
def drop_spare_memory() -> int: ...
def copy_block(numpy_api: object, place: object, block: object, /) -> bool: ...
def count_affinity() -> int: ...
def job_stopped() -> bool: ...
def any_instance(leaves: list[Any], cls: type, /) -> bool: ...
def reraise(error: BaseException, /) -> NoReturn: ...

KERNEL_TYPES: Final[str]  # these three are names with spaces between, in the order of their numbers
KERNEL_OPERATIONS: Final[str]
KERNEL_STEPS: Final[str]

@final
class Kernel:
    def __new__(
        cls, numpy_api: object, places: bytes, instructions: bytes, steps: bytes, loops: tuple[object, ...], /
    ) -> Self: ...
    def run(
        self,
        arrays: list[list[Any]],
        constants: Any,
        totals: Any,
        call: int,
        end: int,
        start: int,
        stop: int,
        watched: int,
        streams: bool,
        /,
    ) -> tuple[int, int, int] | None: ...

def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> None: ...
def may_have_arrays(columns: list[list[Any]], however_few: bool, /) -> bool: ...
def group_calls(
    numpy_api: object, columns: list[list[Any]], classes: tuple[type, ...], /
) -> tuple[dict[bytes, int], list[tuple[Sequence[int], list[int]]]]: ...
def empty_results(numpy_api: object, likes: list[Any], dtype: Any, extent: int, keep_axis: bool, /) -> list[Any]: ...
def view_of_memory(
    numpy_api: object,
    cls: type,
    dtype: Any,
    owner: object,
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    /,
) -> Any: ...
