"""Ctrl-C, fork and exit, each in an interpreter of its own."""

import pytest

from tests.parallel.support import run_script

pytestmark = pytest.mark.native


@pytest.mark.parametrize("errors", ["raise", "collect"])
@pytest.mark.parametrize(
    ("call", "wait", "finished"),
    [
        ("map", "pass", 1),  # The main thread's own leaf gets the KeyboardInterrupt.
        ("as_completed", "list(job)", 2),
        ("submit", "executor.close()", 2),
        ("submit", "job.result()", 2),
    ],
)
def test_ctrl_c_stops_new_leaves_and_waits_for_running_ones(call, wait, finished, errors):
    script = f"""
        begun, ended = [], []

        def work(leaf):
            begun.append(leaf)
            wait_until(lambda: len(begun) == 2 and not on_main())
            if leaf:
                wait_until(lambda: sys._current_frames()[main].f_code.co_name in waiting_functions)
                ctrl_c()
            wait_until(job_stopped)
            ended.append(leaf)

        main, waiting_functions = threading.get_ident(), ("wait_until", "__next__", "close", "_wait")
        try:
            with TreeExecutor(2) as executor:
                job = executor.{call}(work, list(range(40)), errors={errors!r})
                {wait}
        except KeyboardInterrupt:
            print(len(begun), len(ended))
    """
    assert run_script(script) == f"2 {finished}"


def test_a_second_ctrl_c_abandons_the_running_leaves():
    script = """
        begun, both, release, ended = [], threading.Barrier(2), threading.Event(), threading.Event()

        def work(leaf):
            begun.append(leaf)
            wait_until(lambda: len(begun) == 2 and not on_main())
            ctrl_c_twice()
            release.wait()
            ended.set()

        try:
            parallel_tree_map(work, [0, 0], workers=2)
        except KeyboardInterrupt:
            print(ended.is_set())
        release.set()
        print(parallel_tree_map(lambda _: both.wait() >= 0, [0, 0], workers=2))
    """
    assert run_script(script).splitlines() == ["False", "[True, True]"]


@pytest.mark.parametrize(
    "call",
    [
        "executor.map(work, [0, 0])",
        "list(executor.as_completed(work, [0]))",
        "executor.reduce(work, [0] * 4)",
        "executor.submit(work, [0]); executor.close()",
    ],
)
def test_leaving_with_does_not_wait_again_for_abandoned_leaves(call):
    script = f"""
        import linecache
        release, ended = threading.Event(), threading.Event()

        def main_is_waiting():
            frame = sys._current_frames()[threading.main_thread().ident]
            line = linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)
            return frame.f_code is wait_until.__code__ or "job.next()" in line or "pool.close(" in line

        def work(*_):
            wait_until(lambda: not on_main() and main_is_waiting())
            ctrl_c_twice()
            release.wait()
            ended.set()

        try:
            with TreeExecutor(2) as executor:
                {call}
        except KeyboardInterrupt:
            print(ended.is_set())
        release.set()
        executor.close()
        print(ended.is_set())
    """
    assert run_script(script).splitlines() == ["False", "True"]


def test_a_c_function_as_f_answers_ctrl_c():
    script = """
        import operator, functools, _thread
        ran = []
        leaves = [_thread.interrupt_main] + [functools.partial(ran.append, 1)] * 100
        try:
            parallel_tree_map(operator.call, leaves, workers=1)
        except KeyboardInterrupt:
            print(len(ran))
    """
    assert run_script(script) == "0"


def test_a_c_function_as_f_lets_other_threads_run_and_collect():
    script = """
        import gc
        executor = TreeExecutor(1)
        counted = []
        future = executor.submit(counted.extend, [map(sum, [range(100_000)]) for _ in range(100_000)])
        wait_until(lambda: counted)
        gc.collect()
        print(future.cancel(), len(counted) < 100_000)
    """
    assert run_script(script) == "True True"


def test_interrupts_at_any_moment_leave_the_pool_whole():
    script = """
        import random
        armed = False

        def interrupt(*_):
            global armed
            if armed:
                armed = False
                raise KeyboardInterrupt

        def work(leaf):
            if leaf != turn:
                late.append(leaf)

        signal.signal(signal.SIGALRM, interrupt)
        late, interrupts, executor = [], 0, TreeExecutor(3)
        executor.map(abs, [1])
        for turn in range(4000):
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 2e-4))
                executor.map(work, [turn] * 500)
                armed = False
            except KeyboardInterrupt:
                interrupts += 1
        everyone = threading.Barrier(3)
        executor.map(lambda _: everyone.wait(), [0] * 3)
        executor.close()
        print(interrupts > 0, late)
    """
    assert run_script(script) == "True []"


def test_the_pool_works_in_the_child_of_a_fork_where_inherited_jobs_raise():
    script = """
        executor, both, release = TreeExecutor(2), threading.Barrier(2), threading.Event()
        parallel_tree_map(lambda _: both.wait(), [0, 0], workers=2)
        finished = executor.submit(abs, -1)
        finished.result()
        future = executor.submit(lambda x: release.wait() and x, [1])
        stream = executor.as_completed(lambda x: release.wait() and x, [2])
        if os.fork() == 0:
            for wait in (future.result, stream.__next__):
                try:
                    wait()
                except RuntimeError as error:
                    print("before a fork" in str(error))
            print(sorted(parallel_tree_map(lambda _: both.wait(), [0, 0], workers=2)))
            print(sorted(executor.submit(lambda _: both.wait(), [0, 0]).result()), finished.result())
            executor.close()
            sys.exit()
        status = os.wait()[1]
        release.set()
        print(status, future.result(), next(stream)[1])
    """
    assert run_script(script).splitlines() == ["True", "True", "[0, 1]", "[0, 1] 1", "0 [1] 2"]


def test_a_leaf_that_forks_does_not_carry_the_job_on_in_the_child():
    script = """
        ran = []
        try:
            parallel_tree_map(lambda f: f(), [os.fork, lambda: ran.append(1)], workers=1)
        except RuntimeError as error:
            print("child", "before a fork" in str(error), ran)
        else:
            print("parent", os.wait()[1], ran)
    """
    assert run_script(script).splitlines() == ["child True []", "parent 0 [1]"]


def test_forking_while_other_threads_map_never_hangs_the_child():
    script = """
        def churn():
            while going:
                parallel_tree_map(abs, [1] * 50, workers=3, weight=abs)

        going = True
        parallel_tree_map(abs, [1], weight=abs)
        threads = [threading.Thread(target=churn) for _ in range(2)]
        for thread in threads:
            thread.start()
        statuses = set()
        for _ in range(30):
            if os.fork() == 0:
                os._exit(parallel_tree_map(abs, [-1] * 50, workers=3) != [1] * 50)
            statuses.add(os.wait()[1])
        going = False
        print(statuses)
    """
    assert run_script(script) == "{0}"


def test_running_jobs_never_delay_the_exit():
    script = """
        executor, started = TreeExecutor(4), threading.Barrier(4)

        def sleep(_):
            started.wait()
            threading.Event().wait()

        def spin(_):
            started.wait()
            while True:
                pass

        future = executor.submit(spin, [0])
        stream = executor.as_completed(sleep, [0])
        coroutine = executor.map_async(sleep, [0])
        started.wait()
        print("leaving")
    """
    assert run_script(script) == "leaving"


def test_a_bar_that_a_worker_is_drawing_does_not_hold_up_the_exit():
    script = """
        import io, tqdm
        drawing, sys.stderr = threading.Event(), io.StringIO()

        def draw(_):
            with tqdm.tqdm.get_lock():
                drawing.set()
                threading.Event().wait()

        tqdm.tqdm.set_lock(threading.RLock())
        sys.stream = TreeExecutor(2).as_completed(draw, [0], progress=True)
        drawing.wait()
        print("leaving")
    """
    assert run_script(script) == "leaving"


def test_maps_work_in_exit_handlers_and_in_finalizers_at_shutdown():
    script = """
        import atexit

        class Late:
            def __del__(self, run=parallel_tree_map, write=os.write, abs=abs):
                write(1, b"%r" % run(abs, [-3, -4], workers=2))

        parallel_tree_map(abs, [1] * 100, workers=2)
        atexit.register(lambda: print(parallel_tree_map(abs, [-1, -2], workers=5), flush=True))
        late = Late()
    """
    assert run_script(script).splitlines() == ["[1, 2]", "[3, 4]"]


def test_streams_run_on_their_consumer_in_a_finalizer_at_shutdown():
    script = """
        class Late:
            def __del__(self, executor=TreeExecutor(2), write=os.write, abs=abs, sorted=sorted):
                write(1, b"%r" % [*executor.imap(abs, [-1, -2])])
                write(1, b"%r" % sorted(x for _, x in executor.as_completed(abs, [-3, -4])))

        late = Late()
    """
    assert run_script(script) == "[1, 2][3, 4]"


def test_when_no_thread_can_be_started_a_map_runs_alone_and_a_future_fails():
    script = """
        threading.stack_size(2**60)
        with TreeExecutor(4) as executor:
            print(executor.map(abs, [-1, -2]), repr(executor.submit(abs, [1]).exception()))
            threading.stack_size(0)
            print(executor.submit(abs, [-3]).result())
    """
    assert run_script(script).splitlines() == ["""[1, 2] RuntimeError("can't start new thread")""", "[3]"]


def test_a_thread_that_cannot_start_a_worker_serves_by_itself_with_no_exception_pending():
    script = """
        def refuse(_):
            raise OSError

        threading.Thread.start = refuse
        with TreeExecutor(2) as executor:
            error = executor.submit(int, ["x"]).exception()
        print(type(error).__name__, error.__context__)
    """
    assert run_script(script) == "ValueError None"


@pytest.mark.parametrize("wait", ["executor.close()", "future.result()"])
@pytest.mark.parametrize("step", ["start", "run"])
def test_a_finalizer_may_wait_for_the_executor_on_a_thread_that_is_still_starting(step, wait):
    script = f"""
        usual, submitted, waited = threading.Thread.{step}, threading.Event(), threading.Event()

        def with_a_finalizer(thread):
            threading.Thread.{step} = usual
            submitted.wait()
            {wait}
            waited.set()
            usual(thread)

        threading.Thread.{step} = with_a_finalizer
        executor = TreeExecutor(1)
        future = executor.submit(abs, [-1])
        submitted.set()
        waited.wait()
        executor.close()
        print(future.result(0))
    """
    assert run_script(script) == "[1]"


def test_finalizers_may_close_the_executor_on_workers_that_are_ending():
    script = """
        class Owner:
            def __del__(self):
                both.wait()
                closed.append(executor.close())

        executor, local, both, closed = TreeExecutor(2), threading.local(), threading.Barrier(2), []
        executor.submit(lambda _: (both.wait(), setattr(local, "owner", Owner())), [0, 0]).result()
        executor.close()
        print(len(closed))
    """
    assert run_script(script) == "2"
