"""English words without their endings, so that "watering the plant" finds "water the plants"."""

import re


def stem(word: str) -> str:
    """Equal for "parked" and "parking", and for "allergy" and "allergic". The word is in lower case."""
    word = re.sub(r"(?<=\w{3})(?:ie[sd]?|ics?)$", "y", word)
    return re.sub(r"(?<=\w{3})(?:ings?|eds?|es?|(?<!s)s)$", "", word)
