"""Wherever a dialect or a check catches what users' code raises, a signal handler's exception still comes through."""

import signal

import pytest

import freetree
import freetree.compat.torch as pytree
from freetree.compat import optree
from freetree.compat.jax import pytree as jax_pytree
from freetree.compat.jax import tree
from freetree.testing import check_node

pytestmark = pytest.mark.native


class Alarm(TypeError, ValueError, RuntimeError):
    """Of every class that something catches."""


class Interrupted:
    """The signal arrives while one of these is compared, or hashed once it is armed."""

    armed = False

    def __lt__(self, other):
        signal.raise_signal(signal.SIGUSR1)

    __eq__ = __lt__

    def __hash__(self):
        if self.armed:
            signal.raise_signal(signal.SIGUSR1)
        return id(self)


class Holder:
    pass


def hold(holder):
    return (), Interrupted()


def registry_of_holders():
    registry = freetree.Registry()
    registry.register(Holder, hold, lambda *_: Holder())
    return registry


def load_jax_pickle():
    key = Interrupted()
    load, state = tree.structure({key: 0}).__reduce__()
    key.armed = True
    load(*state)


def broadcast():
    pytree._broadcast_to_and_flatten([0], pytree.tree_structure([0]), lambda _: Interrupted() < 0)


def prefix():
    registry = registry_of_holders()
    first, second = (freetree.tree_structure(Holder(), registry=registry) for _ in range(2))
    first.is_prefix(second)


ACTIONS = {
    "sorting keys": lambda: jax_pytree.PyTreeRegistry().flatten({Interrupted(): 0, Interrupted(): 0}),
    "sorting keys as optree does": lambda: optree.utils.total_order_sorted([Interrupted(), Interrupted()]),
    "loading a pickle": load_jax_pickle,
    "broadcasting": broadcast,
    "is_prefix": prefix,
    "check_node": lambda: check_node(Holder(), registry_of_holders()),
}


@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_a_signal_handlers_exception_is_neither_swallowed_nor_reworded(action):
    raised = []

    def handler(number, frame):
        if not raised:
            raised.append(Alarm())
            raise raised[0]

    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(Alarm):
            action()
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_a_keys_own_error_while_sorting_is_still_jaxs_value_error():
    class Key:
        def __lt__(self, other):
            raise KeyError

    with pytest.raises(ValueError, match="Comparator raised exception"):
        tree.leaves({Key(): 0, Key(): 0})
