"""The types of options that several commands have."""

import argparse
from collections.abc import Callable


def whole_number(least: int = 1, most: int = 2**31 - 1) -> Callable[[str], int]:
    """The `type` of an option that takes a number within these bounds."""

    def number(text: str) -> int:
        if not (text.strip().isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"give a whole number from {least} to {most}")
        return int(text)

    return number
