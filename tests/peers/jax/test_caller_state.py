"""A parallel map gives what `tree_map` gives, whatever JAX has in force on the caller's thread."""

import threading

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest

from freetree import TreeExecutor, parallel_tree_map
from tests.parallel.support import meeting
from tests.support import run_script

WORKERS = 3


def outcome(f):
    try:
        return repr(f())
    except Exception as error:
        return type(error).__name__


CARRIED = {
    "x64": (jax.enable_x64, lambda: jnp.asarray(1.0).dtype),
    "rank promotion": (lambda: jax.numpy_rank_promotion("raise"), lambda: jnp.ones((1, 2)) + jnp.ones(2)),
    "dtype promotion": (lambda: jax.numpy_dtype_promotion("strict"), lambda: jnp.ones(1) + jnp.ones(1, int)),
    "debug_nans": (lambda: jax.debug_nans(True), lambda: jnp.log(-1.0)),
    "no jit": (jax.disable_jit, lambda: jax.jit(lambda x: isinstance(x, jax.core.Tracer))(1.0)),
    "transfer guard": (lambda: jax.transfer_guard("disallow"), lambda: jnp.sin(np.ones(1))),
    "generator": (lambda: jax.default_prng_impl("rbg"), lambda: jax.random.key(0).dtype),
    "scope": (lambda: jax.named_scope("layer"), lambda: str(jax.extend.source_info_util.current_name_stack())),
    "mesh": (lambda: jax.set_mesh(jax.make_mesh((1,), ("x",))), lambda: jax.sharding.get_abstract_mesh().axis_names),
}


@pytest.mark.parametrize(("setting", "look"), CARRIED.values(), ids=CARRIED)
def test_a_setting_reaches_every_worker_and_ends_with_its_block(setting, look):
    meet = meeting(WORKERS)
    usual = outcome(look)
    with TreeExecutor(WORKERS) as executor:
        with setting():
            expected = outcome(look)
            assert executor.map(lambda f: outcome(meet(f)), [look] * WORKERS) == [expected] * WORKERS
        assert executor.map(lambda f: outcome(meet(f)), [look] * WORKERS) == [usual] * WORKERS
    assert expected != usual


def test_streams_and_reductions_carry_the_settings_too():
    meet = meeting(WORKERS)

    def dtype(*_):
        return str(meet(jnp.asarray(1.0).dtype))

    with TreeExecutor(WORKERS) as executor, jax.enable_x64():
        assert list(executor.imap(dtype, range(WORKERS))) == ["float64"] * WORKERS
        seen, meet = [], meeting(2)
        executor.reduce(lambda a, _: a and seen.append(dtype()), [1] * 4)  # The first two calls meet.
    assert seen == ["float64"] * 2


def test_a_stream_stays_on_the_caller_under_a_trace():
    with TreeExecutor(WORKERS) as executor:
        assert jax.jit(jax.grad(lambda x: sum(executor.imap(lambda factor: factor * x, [1.0, 2.0, 3.0]))))(1.0) == 6


def test_a_tracer_that_the_function_only_closes_over_keeps_the_leaves_on_the_caller():
    def total(x):
        def scale(factor):
            threading.Event().wait(0.01)  # time enough for a worker to take a leaf, if it may
            return factor * x

        return sum(parallel_tree_map(scale, [1.0, 2.0, 3.0], workers=WORKERS))

    assert jax.jit(jax.grad(total))(1.0) == 6


def test_a_users_context_that_no_module_holds_keeps_the_leaves_on_the_caller_only_while_it_is_set():
    script = """
        import threading, jax
        from freetree import TreeExecutor

        modes = [jax.make_user_context("usual")]
        with TreeExecutor(2) as executor:
            look = lambda _: f"{modes[0].value} {threading.current_thread() is threading.main_thread()}"
            with modes[0]("special"):
                print(executor.submit(look, 0).result())
            with jax.enable_x64():
                print(executor.submit(look, 0).result())
    """
    assert run_script(script).splitlines() == ["special True", "usual False"]


def test_a_users_context_that_is_a_global_is_carried_and_no_thread_is_started_to_look_for_others():
    script = """
        import threading, jax
        from freetree import TreeExecutor

        mode, started = jax.make_user_context("usual"), []
        start = threading.Thread.start
        threading.Thread.start = lambda thread: started.append(thread.name) or start(thread)
        with TreeExecutor(2) as executor, mode("special"):
            print(executor.submit(lambda _: mode.value, 0).result(), set(started))
    """
    assert run_script(script) == "special {'freetree-worker'}"
