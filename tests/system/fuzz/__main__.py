"""Runs the fuzzers and every property test again, once for each of many seeds."""

import argparse
import os
import random
import sys
from pathlib import Path

import hypothesis
import pytest

HERE = Path(__file__).parent


def reseeding(seeds):
    class Reseeding:
        @pytest.fixture(autouse=True, params=seeds, ids="seed{}".format)
        def seed(self, request):
            os.environ["FUZZ_SEED"] = str(request.param)
            if hypothesis.is_hypothesis_test(request.function):
                hypothesis.seed(request.param)(request.function)

        def pytest_collection_modifyitems(self, items):
            items[:] = [
                item
                for item in items
                if "chance" in item.fixturenames or hypothesis.is_hypothesis_test(item.function)
            ]

    return Reseeding()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.system.fuzz", description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="how many seeds (10)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="the first seed (random)")
    args, for_pytest = parser.parse_known_args()
    files = [
        str(file)
        for file in sorted(HERE.parent.rglob("test_*.py"))
        if file.parent == HERE or "@given" in file.read_text("utf-8")
    ]
    seeds = range(args.seed, args.seed + args.rounds)
    print(f"Seeds {seeds[0]} to {seeds[-1]}")
    # Hypothesis is imported already, which pytest would warn of.
    quiet = ["-q", "-W", "ignore::pytest.PytestAssertRewriteWarning"]
    return pytest.main([*quiet, *files, *for_pytest], plugins=[reseeding(seeds)])


sys.exit(main())
