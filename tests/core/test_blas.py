from threadpoolctl import threadpool_info, threadpool_limits

from sketchseek.core.blas import limit_blas_threads


def get_blas_thread_count():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_limit_lasts_until_last_context_exits_in_any_order():
    first, second = limit_blas_threads(), limit_blas_threads()
    with threadpool_limits(2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_count() == 1
        second.__exit__(None, None, None)
        assert get_blas_thread_count() == 2
