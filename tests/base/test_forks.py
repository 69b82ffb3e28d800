import pytest

from tests.support import run_script


@pytest.mark.parametrize(
    "shared",
    [
        "vars(builtins)",
        "registry._registrations",
        "registry._resolvers",
        "executor._threads",
        "_names._registries",
        "forks._owners",
        "_pool._shared",
    ],
)
def test_a_lock_left_with_a_lost_thread_does_not_hang_the_child_of_a_fork(shared):
    # Taking the lock by hand leaves the child just what a hand-over to a paused thread would.
    script = f"""
        import builtins, ctypes, os, signal, sysconfig
        from freetree import Registry, TreeExecutor, _names, parallel_tree_map
        from freetree._base import forks
        from freetree.parallel import _pool

        registry, executor = Registry(), TreeExecutor(2)
        mutex = ctypes.c_void_p(id({shared}) + 10)  # after ob_tid and ob_flags
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            lock, unlock = ctypes.pythonapi.PyMutex_Lock, ctypes.pythonapi.PyMutex_Unlock
        else:
            lock = unlock = id
        lock(mutex)
        if not (child := os.fork()):
            signal.alarm(60)
            registry.register(set, list, list)
            registry.add_resolver(lambda cls: None)
            Registry(name="child")
            with executor:
                print(executor.submit(abs, [-1]).result(), parallel_tree_map(abs, [-2], workers=3), flush=True)
            os._exit(0)
        unlock(mutex)
        os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_script(script) == "[1] [2]"


@pytest.mark.parametrize("shared", ["_names._registries", "forks._owners"])
def test_a_lock_left_with_a_daemon_thread_does_not_hang_the_exit(shared):
    script = f"""
        import ctypes, signal, sys, sysconfig
        from freetree import Registry, _names
        from freetree._base import forks

        signal.alarm(60)

        class Last:
            def __init__(self):
                self.registry = Registry(name="last")
                self.mutex = ctypes.c_void_p(id({shared}) + 10)
                self.lock = self.unlock = id
                if sysconfig.get_config_var("Py_GIL_DISABLED"):
                    self.lock, self.unlock = ctypes.pythonapi.PyMutex_Lock, ctypes.pythonapi.PyMutex_Unlock

            def __del__(self):
                self.lock(self.mutex)
                del self.registry
                self.unlock(self.mutex)
                print("dropped")

        sys.last_value = Last()  # among the first things that shutting down drops
    """
    assert run_script(script) == "dropped"
