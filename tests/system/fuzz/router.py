"""Drives the compiled router. As a program it takes a seed, and the file of a build to drive."""

import importlib.util
import random
import sys
from contextlib import suppress


class Text(str):
    """A subclass, whose characters are not stored as those of a plain string are."""


class Unprintable:
    def __str__(self):
        raise ValueError


class Disguised:
    def __str__(self):
        return Text(" İ ")


ODD = [None, "", " ", "\0", "\xa0", "\ud800", "😀", "A" * 5000, "\u3000é\ufeff", 0, -1, 2**70, 1.5, b"dm"]
ODD += [Text(""), Text(" DM "), Unprintable(), Disguised(), (), [None], [[]], {"a": 1}, object()]


def drive(chance):
    from clawtrio.config import config_from_dict
    from clawtrio.routing import build_router
    from tests.routing import reference
    from tests.routing.test_properties import fields, random_config, random_message

    for _ in range(40):
        raw = random_config(chance)
        router, plain = build_router(config_from_dict(raw)), reference.Reference(raw)
        for _ in range(100):
            message = random_message(chance)
            odd = [chance.choice(ODD) if chance.random() < 0.25 else part for part in message]
            with suppress(TypeError, ValueError):
                assert router.resolve(*odd).session_key.startswith("agent:")
            with suppress(TypeError, ValueError, AttributeError):
                assert router.session_key_for(chance.choice(["a", *ODD]), *odd[:4]).startswith("agent:")
            assert fields(router.resolve(*message)) == plain.resolve(*message), (raw, message)


if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("clawtrio._fastroute", sys.argv[2])
    sys.modules[spec.name] = built = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(built)
    drive(random.Random(sys.argv[1]))
    print(sys.modules["clawtrio.routing"].Router is built.Router)
