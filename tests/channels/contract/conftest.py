from contextlib import ExitStack
from importlib import import_module

import pytest

from clawtrio.registry import CHANNELS


@pytest.fixture(params=list(CHANNELS))
def driver(request, tmp_path):
    with ExitStack() as stack:
        yield import_module(f"tests.channels.contract.{request.param}_driver").Driver(stack, tmp_path)
