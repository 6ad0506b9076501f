import functools
import time

import pytest
import threadpoolctl

import mcalloc as mc
from mcalloc import engine


@pytest.mark.parametrize("inside_a_limit", [False, True])
def test_blas_is_held_and_let_go_whichever_thread_comes_first(inside_a_limit):
    def counts():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if "numpy" in pool["filepath"]}

    if not counts():
        pytest.skip("this NumPy brings no BLAS of its own")

    def look(pause):
        time.sleep(pause)
        return counts()

    with mc.configure(threads=3), threadpoolctl.threadpool_limits(2 if inside_a_limit else None, "blas"):
        before = counts()
        for turn in range(6):
            calls = [functools.partial(look, (turn + k) % 3 / 500) for k in range(3)]
            assert list(engine.in_order(calls)) == [{1}] * 3
            assert counts() == before
    with threadpoolctl.threadpool_limits(3, "blas"):
        assert counts() == {3}
