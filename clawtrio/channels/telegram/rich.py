"""A rich message as plain text. It comes as a tree of blocks, with no `text` beside it.

The tree is read by the names of its fields, so that a kind of block added later keeps its words.
"""

_MAX_DEPTH = 100
_MEDIA = ("photo", "video", "animation", "audio", "voice_note", "document", "map")
_WORDS = ("label", "summary", "text", "expression", "alternative_text")
_TICKS = {True: "[x]", False: "[ ]"}


def plain_text(node: object, depth: int = 0) -> str:
    if isinstance(node, str):
        return node
    if depth >= _MAX_DEPTH:
        # A field that a block lacks arrives here as None, and needs no ellipsis.
        return "…" if node else ""
    if not isinstance(node, dict):
        return "".join(plain_text(each, depth + 1) for each in _listed(node))

    def read(child: object) -> str:
        return plain_text(child, depth + 1)

    head = [read(node.get(name)) for name in _WORDS]
    if node.get("type") in _MEDIA:
        head.append(f"[{node['type']}]")
    if node.get("has_checkbox"):
        head.append(_TICKS[bool(node.get("is_checked"))])
    if (url := read(node.get("url"))) and url not in head:
        head.append(f"({url})")
    lines = [read(each) for name in ("blocks", "items") for each in _listed(node.get(name))]
    lines += [" | ".join(map(read, _listed(row))) for row in _listed(node.get("cells"))]
    lines += [read(node.get("caption")), read(node.get("credit"))]
    body = "\n".join(filter(None, lines))
    return (" " if "label" in node else "\n").join(filter(None, [" ".join(filter(None, head)), body]))


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else []
