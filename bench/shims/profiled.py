"""Runs a Python program. SIGUSR1 starts a profile of its main thread, and SIGUSR2 saves it."""

import cProfile
import runpy
import signal
import sys
from pathlib import Path

saved = Path(sys.argv[1])
sys.argv = [word for word in sys.argv[2:] if word != sys.executable]
sys.path[0] = str(Path(sys.argv[0]).parent)
profile = cProfile.Profile(builtins=False)


def save(*_):
    profile.dump_stats(saved.with_suffix(".part"))
    saved.with_suffix(".part").rename(saved)


signal.signal(signal.SIGUSR1, lambda *_: profile.enable())
signal.signal(signal.SIGUSR2, save)
runpy.run_path(sys.argv[0], run_name="__main__")
