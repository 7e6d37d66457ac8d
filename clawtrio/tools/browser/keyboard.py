"""Key presses, written as "Enter", "a" or "Control+a"."""

from collections.abc import Iterable

from clawtrio.tools.browser.cdp import Session
from clawtrio.tools.tool import ToolError

_MODIFIERS = {"alt": 1, "control": 2, "ctrl": 2, "controlormeta": 2, "meta": 4, "shift": 8}
_SHIFT = _MODIFIERS["shift"]
_CODES = {
    "Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "PageUp": 33, "PageDown": 34, "End": 35, "Home": 36,
    "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40, "Delete": 46,
}  # fmt: skip
_NAMES = {name.lower(): name for name in _CODES} | {
    "space": " ",
    "return": "Enter",
    "esc": "Escape",
    "\n": "Enter",
}


def modifier_bits(names: Iterable[str]) -> int:
    try:
        return sum({_MODIFIERS[name.strip().lower()] for name in names})
    except KeyError:
        raise ToolError("The modifiers are Alt, Control, Meta and Shift.") from None


async def press(session: Session, chord: str) -> None:
    # The last character is never a separator, so that "+" is a key too.
    *held, key = chord[:-1].split("+")
    key += chord[-1:]
    key, modifiers = _NAMES.get(key.lower(), key), modifier_bits(held)
    if len(key) != 1 and key not in _CODES:
        raise ToolError(f"Give key as one character or as Space, {', '.join(_CODES)}; or like Control+a.")
    code = _CODES.get(
        key, ord(key.upper()) if len(key) == 1 and key.isascii() and (key.isalnum() or key == " ") else 0
    )
    text = "\r" if key == "Enter" else None if key in _CODES else key.upper() if modifiers & _SHIFT else key
    event = {
        "key": key,
        "code": key if key in _CODES else None,
        "windowsVirtualKeyCode": code,
        "modifiers": modifiers,
    }
    await session(
        "Input.dispatchKeyEvent", type="keyDown", text=None if modifiers & ~_SHIFT else text, **event
    )
    await session("Input.dispatchKeyEvent", type="keyUp", **event)
