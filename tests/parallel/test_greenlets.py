"""Greenlets take the C stack away when they switch, and gevent puts them in the place of threads."""

import sys

import pytest

from tests.parallel.support import run_script
from tests.support import run_script as run_plain_script

pytestmark = pytest.mark.native


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(
    "call",
    [
        "parallel_tree_map(f, [1, 2, 3], workers=workers)",
        "executor.map(f, [1, 2, 3], progress=lambda *_: f(0))",
        "sorted(x for _, x in executor.as_completed(f, [1, 2, 3]))",
        "list(executor.imap(f, map(f, [-1, -2, -3])))",
        "[-1 - i for i in range(executor.reduce(lambda a, b: -f(a + b), [1, 1, 1]))]",
    ],
)
def test_greenlets_at_different_depths_switch_in_the_middle_of_their_maps(call, workers):
    script = f"""
        from greenlet import getcurrent, greenlet

        def f(x):
            if on_main() and getcurrent() is not hub:
                hub.switch()
            return -x

        def descend(depth):
            if depth:
                return next(map(descend, [depth - 1]))
            results.append(sorted(map(abs, {call})))

        hub, results, workers = getcurrent(), [], {workers}
        with TreeExecutor(workers) as executor:
            waiting = [greenlet(lambda depth=depth: descend(depth)) for depth in (0, 40, 9)]
            while waiting := [each for each in waiting if not each.dead]:
                for each in waiting:
                    each.switch()
                    assert not job_stopped()
                    assert executor.submit(abs, [-4]).result() == [4]
        print(results)
    """
    assert run_script(script) == str([[1, 2, 3]] * 3)


def test_a_greenlet_that_is_dropped_in_a_leaf_gives_up_its_seat():
    script = """
        from greenlet import getcurrent, greenlet

        hub, executor = getcurrent(), TreeExecutor(1)
        suspended = greenlet(lambda: executor.map(lambda _: hub.switch(), [1, 2]))
        suspended.switch()
        del suspended
        closer = threading.Thread(target=executor.close)
        closer.start()
        closer.join()
        print("closed")
    """
    assert run_script(script) == "closed"


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the tests install gevent on Python 3.11")
@pytest.mark.parametrize("before", ["pass", "import freetree; freetree.parallel_tree_map(abs, [1] * 9, workers=2)"])
def test_workers_are_real_threads_after_gevent_has_patched_everything(before):
    script = f"""
        import _thread
        real_ident = _thread.get_ident
        {before}
        from gevent import monkey
        monkey.patch_all()
        import gevent, time
        from freetree import TreeExecutor, parallel_tree_map

        def f(x):
            threads.add(real_ident())
            time.sleep(0.005)
            while len(threads) < 2:
                time.sleep(0.005)
            return -x

        def client(executor):
            tree = [1, 2, 3, 4]
            return [
                parallel_tree_map(f, tree, workers=3),
                executor.map(f, tree),
                executor.submit(f, tree, timeout=60).result(),
                list(executor.imap(f, tree)),
                [x for _, x in sorted(executor.as_completed(f, tree), key=lambda pair: -pair[1])],
            ]

        threads = set()
        with TreeExecutor(2) as executor:
            clients = [gevent.spawn(client, executor) for _ in range(4)]
            print({{tuple(result) for each in clients for result in each.get()}})
    """
    assert run_plain_script(script) == "{(-1, -2, -3, -4)}"
