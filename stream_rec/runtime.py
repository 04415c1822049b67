"""Settings of the interpreter. They affect the whole process, so only commands apply them."""

import atexit
import gc
import sys


def tune_for_consuming() -> None:
    # A batch makes many small objects and frees them all, so collecting often is wasted work.
    gc.set_threshold(500_000)
    # The committing thread needs the GIL briefly but often, and by default would wait 5 ms each time.
    sys.setswitchinterval(0.0002)


def freeze_loaded_objects() -> None:
    """A full collection would walk Numba's objects and the catalogue, and stall every request meanwhile."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def tune_for_one_job() -> None:
    """Loading Numba and a model makes many objects that all stay, and a forked worker shares what it never walks."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
