"""Asks Python and glibc to hold less memory. Other C libraries have no such calls, and need none."""

import ctypes
import gc
import linecache
import re
import sys
import typing
from contextlib import suppress

_M_ARENA_MAX = -8
_LIBC = ctypes.CDLL(None)


def drop_leftovers() -> None:
    """Free what imports leave behind.

    That is the source of generated methods, patterns that were used once, a listing of each folder that was
    searched, the stubs of overloaded functions, and garbage.
    """
    linecache.clearcache()
    re.purge()
    sys.path_importer_cache.clear()
    typing.clear_overloads()
    gc.collect()


def give_back_memory() -> None:
    """glibc keeps freed memory until it is asked."""
    with suppress(AttributeError):
        _LIBC.malloc_trim(0)


def share_one_heap() -> None:
    """Each thread would otherwise get a heap of its own, which keeps the most that the thread ever used."""
    with suppress(AttributeError):
        _LIBC.mallopt(_M_ARENA_MAX, 1)
