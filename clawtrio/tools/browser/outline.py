"""An accessibility tree as indented lines, with no I/O."""

from collections.abc import Iterator
from typing import Any

import msgspec

from clawtrio import jsonio
from clawtrio.tools.browser.cdp import Wire

MAX_URL_CHARS = 200
_MAX_INDENT = 20
_CONTROLS = frozenset(
    """button checkbox combobox link listbox menuitem menuitemcheckbox menuitemradio option radio searchbox
    slider spinbutton switch tab textbox treeitem DisclosureTriangle""".split()  # noqa: SIM905
)
# With no name, these say nothing that their children do not.
_WRAPPERS = frozenset(
    """none generic paragraph strong emphasis code superscript subscript rowgroup image LabelText Legend
    MenuListPopup LayoutTable LayoutTableRow LayoutTableCell""".split()  # noqa: SIM905
)
_NOISE = frozenset({"InlineTextBox", "LineBreak", "ListMarker"})
_STATES = ("checked", "pressed", "selected", "expanded", "disabled", "required", "readonly")


class _Value(Wire, frozen=True):
    value: Any = ""


class _Property(Wire, frozen=True):
    name: str
    value: _Value


class _Node(Wire, frozen=True):
    node_id: str
    ignored: bool = False
    role: _Value = _Value()
    name: _Value = _Value()
    value: _Value = _Value()
    properties: tuple[_Property, ...] = ()
    child_ids: tuple[str, ...] = ()
    element: int | None = msgspec.field(default=None, name="backendDOMNodeId")


class _Tree(Wire, frozen=True):
    nodes: list[_Node]


class Line(msgspec.Struct, frozen=True):
    """One line of a snapshot."""

    depth: int
    label: str
    details: str = ""
    # The browser's number for the element, where it can be referred to.
    element: int | None = None
    is_control: bool = False
    is_frame: bool = False

    def format(self, indent: int, reference: str | None) -> str:
        mark = f" [ref={reference}]" if reference else ""
        return f"{'  ' * min(indent, _MAX_INDENT)}- {self.label}{mark}{self.details}"


def outline(tree: msgspec.Raw) -> list[Line]:
    """`tree` is the reply to `Accessibility.getFullAXTree`."""
    return list(_lines(jsonio.decode(tree, _Tree).nodes))


def _lines(nodes: list[_Node]) -> Iterator[Line]:
    by_id = {node.node_id: node for node in nodes}
    # A node, its depth, and the name of the nearest line above it. A stack, since pages nest deeply.
    waiting = [(child, 0, "") for root in nodes[:1] for child in reversed(root.child_ids)]
    while waiting:
        node_id, depth, parent_name = waiting.pop()
        node = by_id.pop(node_id, None)
        if node is None or node.role.value in _NOISE:
            continue
        role, name = str(node.role.value), " ".join(str(node.name.value).split())
        if role == "StaticText":
            if name not in parent_name and not node.ignored:
                yield Line(depth, f"text {_quote(name)}")
            continue
        facts = {each.name: each.value.value for each in node.properties}
        is_control = role in _CONTROLS or bool(facts.get("focusable"))
        if not node.ignored and (name or is_control or role not in _WRAPPERS):
            is_frame = role.startswith("Iframe")
            label = f"{role.lower()} {_quote(name)}" if name else role.lower()
            element = node.element if is_control or is_frame or name else None
            yield Line(depth, label, _details(node, facts), element, is_control, is_frame)
            depth, parent_name = depth + 1, name
            if facts.get("editable") == "plaintext":
                continue
        waiting += ((child, depth, parent_name) for child in reversed(node.child_ids))


def _details(node: _Node, facts: dict[str, Any]) -> str:
    details = "".join(
        f" [{state}=mixed]" if facts[state] == "mixed" else f" [{state}]"
        for state in _STATES
        if facts.get(state) in (True, "true", "mixed")
    )
    if node.role.value == "heading" and "level" in facts:
        details += f" [level={facts['level']}]"
    if node.role.value == "link" and 0 < len(url := str(facts.get("url", ""))) <= MAX_URL_CHARS:
        details += f" {_quote(url)}"
    return f"{details}: {_quote(str(node.value.value))}" if node.value.value != "" else details


def _quote(text: str) -> str:
    """Quote a page's text, so that it cannot pass for a line or a reference of ours."""
    return jsonio.dumps(text).decode()
