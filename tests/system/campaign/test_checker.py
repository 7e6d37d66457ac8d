"""The checker's finer lines, on records of one chat in which three messages were written."""

from collections import Counter

import pytest

from tests.system.campaign.checker import check
from tests.system.campaign.record import Chat, Prompt, Record, Rest, Tag

FIRST, SECOND, THIRD = "Answer 1 to c0n1", "Answer 2 to c0n2", "Answer 3 to c0n3"
FAILURE = "I could not answer. The model is down."
CUT = Counter(slack=1, discord=1)


def asked(*numbers, agent="home"):
    return [Prompt(agent, (Tag(0, number),), frozenset({0})) for number in numbers]


@pytest.mark.parametrize(
    ("shown", "more", "broken"),
    [
        ([FIRST, SECOND, THIRD], {}, None),
        ([FIRST, THIRD], {}, "lost"),
        ([FIRST, THIRD], {"parked": {Tag(0, 2)}}, None),
        ([FIRST, FAILURE, THIRD], {"prompts": asked(2)}, None),
        ([FIRST, FAILURE, THIRD], {}, "lost"),
        ([FIRST, THIRD, FAILURE], {"prompts": asked(2)}, "lost"),
        ([FIRST, FAILURE], {"prompts": asked(2, 3)}, "lost"),
        ([FIRST, THIRD, SECOND], {}, "order"),
        ([FIRST, SECOND, SECOND, THIRD], {"cuts": CUT}, None),
        ([FIRST, SECOND, SECOND, THIRD], {}, "answered twice"),
        ([FIRST, SECOND, SECOND, THIRD], {"cuts": CUT, "source": "discord"}, "answered twice"),
        ([FIRST, SECOND, FIRST, THIRD], {"cuts": CUT}, "answered twice"),
        ([FIRST, SECOND, "Answer 9 to c0n2", THIRD], {"cuts": CUT}, "answered twice"),
        ([FIRST, SECOND, THIRD, "Answer 4 to c1n1"], {}, "crossed"),
        ([FIRST, SECOND, THIRD], {"prompts": asked(1, agent="work")}, "crossed"),
        ([FIRST, SECOND, THIRD], {"rests": [Rest(15, 20, 1), Rest(15, 70, 1)]}, "descriptor leak"),
    ],
)
def test_what_counts_as_a_broken_promise(shown, more, broken):
    fields = dict(more)
    chat = Chat(0, fields.pop("source", "slack"), "home", 3, shown)
    assert list(check(Record([chat], **fields)).violations) == ([broken] if broken else [])
