import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from identframe.numerics.threads import one_blas_thread


def counts():
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {pool["filepath"]: pool["num_threads"] for pool in pools}


def test_the_users_threads_come_back_even_after_an_error():
    @one_blas_thread()
    def fail():
        raise RuntimeError(set(counts().values()))

    with one_blas_thread(), threadpool_limits(2, "blas"):
        before = counts()
        with pytest.raises(RuntimeError, match=r"\{1\}"):
            fail()
        assert counts() == before
