import os
import random

import pytest


@pytest.fixture
def chance():
    return random.Random(int(os.environ.get("FUZZ_SEED", 0)))
