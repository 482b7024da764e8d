import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from klados._backend.place import place_of
from klados._backend.threads import ordered_map

HOST = place_of(np.zeros(1))


@pytest.mark.parametrize("limit", [1, 2])
def test_results_keep_their_order_within_the_users_thread_limit(limit):
    def job(item):
        time.sleep(0.002 * (item % 3))
        return item, threading.get_ident()

    with threadpool_limits(limit):
        items, threads = zip(*ordered_map(HOST, job, range(30)), strict=True)
        assert HOST.threads() == limit
    assert items == tuple(range(30))
    assert len(set(threads)) == limit


def test_spare_threads_go_to_the_jobs_inside(monkeypatch):
    monkeypatch.setattr(HOST, "threads", lambda: 4, raising=False)
    together = threading.Barrier(4, timeout=20)

    def outer(_):
        return sum(ordered_map(HOST, lambda _: together.wait() >= 0, range(2)))

    assert list(ordered_map(HOST, outer, range(2))) == [2, 2]


def test_an_interrupt_stops_the_remaining_jobs_and_restores_the_limits():
    started, before = [], HOST.threads()

    def job(item):
        started.append(item)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(ordered_map(HOST, job, range(1000)))
    assert len(started) <= 2 * before + 1
    assert HOST.threads() == before
