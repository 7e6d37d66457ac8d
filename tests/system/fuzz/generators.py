"""Awkward values, and damage to good input. None of them spells a host name or a URL."""

import msgspec.inspect as shapes

WORDS = [
    *["", " ", "a", "main", "0", "-1", "1001", "telegram", "agent:main:main", "agent:", "agent::", ":"],
    *["\0", "a\0b", "\n", "a\r\nb", "\ufeff", "\u2028", "é", "İ", "ΟΔΟΣ", "😀", "²", "٣", "9" * 30],
    *["../a", "/", "~", "%", "%zz", "{{a}}", "${A}", "*", "'", '"', "\\", "<b>", "a" * 300, "9" * 5000],
]
NUMBERS = [0, 1, 2, -1, 1000, 2**31, 2**53, 2**63 - 1, 2**63, 2**64, -(2**63) - 1, 10**30]
FRACTIONS = [0.0, 0.5, -0.5, 1e-320, 1e18, 1e308, -1e308]
MARKS = [bytes([mark]) for mark in b"\0\r\n\t \"'\\/:;,=%{}[]*+-09\x7f\x80\xc3\xff"]
MARKS += [b"\r\n", b"\r\n\r\n", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"\\ud800", b"\\u0000", b"9" * 25]


def any_value(chance, depth=2):
    """Something that JSON can hold."""
    kind = chance.randrange(7 if depth else 5)
    if kind < 5:
        return chance.choice([WORDS, WORDS, NUMBERS, FRACTIONS, [None, True, False]][kind])
    items = [any_value(chance, depth - 1) for _ in range(chance.randrange(3))]
    return items if kind == 5 else {chance.choice(WORDS): item for item in items}


def value_of(chance, shape):
    """An awkward value that mostly fits a type of `msgspec.inspect`, so that it gets past decoding."""
    match shape:
        case shapes.Metadata():
            return value_of(chance, shape.type)
        case shapes.StructType():
            fields = [field for field in shape.fields if field.required or chance.random() < 0.4]
            return {field.encode_name: value_of(chance, field.type) for field in fields}
        case shapes.UnionType():
            return value_of(chance, chance.choice(shape.types))
        case shapes.CollectionType():
            return [value_of(chance, shape.item_type) for _ in range(chance.randrange(3))]
        case shapes.LiteralType():
            return chance.choice(shape.values)
    pools = {shapes.StrType: WORDS, shapes.IntType: NUMBERS, shapes.FloatType: NUMBERS + FRACTIONS}
    pools |= {shapes.BoolType: [True, False], shapes.NoneType: [None]}
    return chance.choice(pools[type(shape)]) if type(shape) in pools else any_value(chance)


def altered(chance, value):
    """A copy with one part replaced, by a value of the same type as often as not."""
    if value and isinstance(value, dict | list) and chance.random() < 0.9:
        copy = value.copy()
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        copy[key] = altered(chance, value[key])
        return copy
    if type(value) in (str, int) and chance.random() < 0.6:
        return chance.choice(WORDS if isinstance(value, str) else NUMBERS)
    return any_value(chance)


def damaged(chance, data):
    """With a few stretches cut, repeated, moved or overwritten."""
    for _ in range(chance.choice([1, 1, 2, 4])):
        start = chance.randint(0, len(data))
        end = start + chance.choice([0, 0, 1, 1, 3, 20])
        elsewhere = chance.randint(0, len(data))
        choices = [b"", data[start:end] * 3, data[elsewhere : elsewhere + 12], *chance.sample(MARKS, 4)]
        data = data[:start] + chance.choice(choices) + data[end:]
    return data[: chance.randint(0, len(data))] if chance.random() < 0.05 else data


def in_pieces(chance, data):
    cuts = sorted(chance.randint(0, len(data)) for _ in range(chance.randrange(6)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def soup(chance, parts, most):
    """A few of the parts in many arrangements, which collide more often than all of them would."""
    return "".join(chance.choices(chance.sample(parts, chance.randint(2, 9)), k=chance.randint(0, most)))
