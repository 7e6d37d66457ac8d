import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.services import require
from tests.system.fuzz.router import drive

ROOT = Path(__file__).parents[3]
SOURCE = ROOT / "clawtrio/_fastroute.pyx"


@pytest.fixture(scope="module")
def sanitizer():
    found = subprocess.run(
        ["cc", "-print-file-name=libasan.so"], capture_output=True, text=True
    ).stdout.strip()
    return require(Path(found).is_absolute() and found, "AddressSanitizer")


@pytest.fixture(scope="module")
def sanitized(sanitizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("router")
    shutil.copy(SOURCE, folder)
    cython = [sys.executable, "-m", "cython", "--module-name", "clawtrio._fastroute", "_fastroute.pyx"]
    subprocess.run(cython, cwd=folder, check=True)
    # Without free lists, a freed object goes back to the allocator that the sanitizer watches.
    flags = ["-shared", "-fPIC", "-fsanitize=address", "-DCYTHON_USE_FREELISTS=0"]
    command = ["cc", *flags, f"-I{sysconfig.get_path('include')}", "_fastroute.c", "-o", "router.so"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "router.so"


def run(sanitizer, built, seed):
    # Python leaves memory to the system at exit, which would count as leaks.
    watching = {"LD_PRELOAD": sanitizer, "PYTHONMALLOC": "malloc", "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, "-m", "tests.system.fuzz.router", str(seed), built]
    return subprocess.run(command, cwd=ROOT, env=os.environ | watching, capture_output=True, text=True)


def test_odd_arguments_are_refused_and_change_no_later_route(chance):
    drive(chance)


def test_the_router_touches_only_its_own_memory(sanitizer, sanitized, chance):
    done = run(sanitizer, sanitized, chance.random())
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr
