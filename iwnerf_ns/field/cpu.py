"""What the numba kernels share."""

import ctypes
import functools
import platform

import numba
import torch

kernel = functools.partial(numba.njit, cache=True, fastmath=True, error_model="numpy")


def prepare_cpu() -> None:
    """Call before a kernel."""
    _keep_freed_memory()
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    # The two share one OpenMP runtime, whose thread count numba resets when it starts.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


@functools.cache
def _keep_freed_memory() -> None:
    """Otherwise glibc returns each step's large tensors to the kernel, and a fifth of the time is page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
