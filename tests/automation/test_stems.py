import pytest

from clawtrio.automation.stems import stem

FAMILIES = [
    "park parks parked parking",
    "allergy allergies allergic",
    "birthday birthdays",
    "meet meeting meetings",
    "glass glasses",
    "cookie cookies",
    "bake bakes baked baking",
    "bill bills",
    "billy",
    "18:00",
]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_forms_of_a_word_share_a_stem_that_no_other_word_has(family):
    (own,) = set(map(stem, family.split()))
    assert own not in {stem(word) for other in FAMILIES if other != family for word in other.split()}
