"""A switch of greenlets moves a call's C stack away, while other calls run on the same thread and the same memory."""

import pytest

from tests.support import run_script

pytestmark = pytest.mark.native

SCRIPT = """
    import gc, random
    from greenlet import GreenletExit, getcurrent, greenlet
    import freetree as ft

    hub, random = getcurrent(), random.Random(0)

    def pause(result=None):
        if getcurrent() is not hub:
            hub.switch()
        return result

    class Key(int):  # which stands for aux data too
        __lt__ = lambda self, other: pause(int(self) < int(other))
        __eq__ = lambda self, other: pause(int(self) == int(other))
        __hash__ = lambda self: pause(int(self))

    class Box:
        def __init__(self, items):
            self.items = pause(list(items))

    class Record:
        value = property(lambda self: pause(self.held), lambda self, value: pause(setattr(self, "held", value)))

    registry = ft.Registry()
    registry.register(Box, lambda box: (map(pause, box.items), Key(7)), lambda _, items: Box(items))
    ft.register_dataclass(Record, ["value"], [], registry=registry)
    registry.add_resolver(lambda cls: pause())

    def grow(n):
        record = Record()
        record.value = type("Fresh", (int,), {})(n + 3)
        return [{Key(1): n + 1, Key(0): n}, Box([{f"key {n}": n + 2}, record]), list(range(n + 4, n + 40))]

    def leaves(tree):
        return ft.tree_leaves(tree, registry=registry)

    def work(n, depth):
        if depth:  # through C, so that the greenlets' frames overlap at different places
            return ft.tree_map(lambda _: work(n, depth - 1), 0)
        tree = grow(n)
        assert list(CALL) == list(range(n, n + 40))
        done.append(n)

    done, dropped = [], 0
    waiting = [greenlet(lambda n=n: work(n, n % 5)) for n in range(100)]  # more than the store has caches
    while waiting:
        runner = waiting.pop(random.randrange(len(waiting)))
        runner.switch()
        chance = random.random()
        if runner and chance < 0.003:
            runner.throw(GreenletExit)
            dropped += 1
        elif runner:
            waiting.append(runner)
        if chance > 0.995:
            gc.collect()
            registry.register(range, max, max, replace=True)
            assert leaves(grow(0)) == list(range(40))
    print(len(done) + dropped, len(done) > 50, dropped > 0)
"""


@pytest.mark.parametrize(
    "call",
    [
        "ft.tree_leaves(tree, lambda _: pause(False), registry=registry)",
        "ft.tree_iter(tree, registry=registry)",
        "(leaf for _, leaf in ft.tree_leaves_with_path(tree, lambda *_: pause(False), True, registry=registry))",
        "leaves(ft.tree_map(lambda _, x: pause(x), tree, grow(n), registry=registry))",
        "leaves(ft.tree_map_with_path(lambda path, x, _: pause(x), tree, tree, strict=True, registry=registry))",
        "leaves(ft.tree_structure(tree, registry=registry).unflatten(map(pause, range(n, n + 40))))",
    ],
)
def test_greenlets_may_switch_wherever_users_code_runs(call):
    assert run_script(SCRIPT.replace("CALL", call)) == "100 True True"
