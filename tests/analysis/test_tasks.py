import threading
from concurrent.futures import ThreadPoolExecutor
from operator import add

import pytest

from lshp_core import Cancelled
from lshp_core.analysis.tasks import Task, TaskCache


def make_recording_square(calls):
    def compute_square(number):
        calls.append(number)
        return number**2

    return compute_square


def test_result_is_cached_by_function_and_arguments():
    cache = TaskCache()
    compute_square = make_recording_square(calls := [])
    sums = [
        cache.compute_result(Task(add, Task(compute_square, 3), Task(compute_square, other)))
        for other in (4, 5, 4)
    ]
    assert sums == [25, 34, 25] and calls == [3, 4, 5]


def test_cache_evicts_least_recently_used_result():
    cache = TaskCache()
    compute_square = make_recording_square(calls := [])
    for number in (1, 2, 1, 3, 1, 2):
        cache.compute_result(Task(compute_square, number, cache_size=2))
    assert calls == [1, 2, 3, 2]


def test_waiting_threads_recompute_a_cancelled_task_once():
    cache = TaskCache()
    calls = []
    is_contended = threading.Event()

    def count_calls(progress):
        calls.append(1)
        is_contended.wait()
        progress(0.5, "")
        return len(calls)

    def cancel_after_start(fraction, _):
        if fraction:
            raise Cancelled

    with ThreadPoolExecutor(3) as pool:
        cancelled_future = pool.submit(cache.compute_result, Task(count_calls), cancel_after_start)
        while not calls:
            pass
        waiting_futures = [
            pool.submit(cache.compute_result, Task(count_calls), lambda *_: is_contended.set())
            for _ in range(2)
        ]
        assert [future.result() for future in waiting_futures] == [2, 2]
        with pytest.raises(Cancelled):
            cancelled_future.result()
