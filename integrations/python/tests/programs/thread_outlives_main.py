"""A thread goes on after the script has returned. Under `python -m isojit.numba` it must print 8.0 and [1, 8, 27]."""

import multiprocessing
import threading

import numba


@numba.njit
def cube(x):
    return x**3


def work(x):
    return cube(x)


def service():
    threading.main_thread().join()
    print("in the thread:", cube(2.0), flush=True)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print("in a worker:", pool.map(work, [1, 2, 3]), flush=True)


if __name__ == "__main__":
    threading.Thread(target=service).start()
