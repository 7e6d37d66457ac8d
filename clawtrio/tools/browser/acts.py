"""What `act` does to a page. Clicks and keys are real input events, as a person's would be."""

from contextlib import suppress

import trio

from clawtrio import jsonio
from clawtrio.tools.browser.cdp import Rejected
from clawtrio.tools.browser.keyboard import modifier_bits, press
from clawtrio.tools.browser.parameters import Field, Request
from clawtrio.tools.browser.tab import Element, Tab
from clawtrio.tools.tool import ToolError

MAX_VALUE_CHARS = 20_000
_DRAG_STEPS = 5

# Each takes the element first. What they throw, the model reads.
_AIM = """async element => {
    if (element.disabled) throw "That element is disabled.";
    if (element.localName == "option") throw 'Use the kind "select" on its list, with values.';
    await new Promise(drawn => {
        requestAnimationFrame(() => requestAnimationFrame(drawn));
        setTimeout(drawn, 500);
    });
    const box = [...element.getClientRects?.() ?? []].find(each => each.width > 1 && each.height > 1);
    const top = box && element.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    if (top && !element.contains(top) && !top.contains(element) && top.closest("label")?.control != element)
        throw `That element is covered by <${top.localName}> `
            + JSON.stringify(top.textContent.trim().slice(0, 80));
}"""
# True if the text is still to be typed over the selection.
_BEGIN_FILL = """(element, value) => {
    if (element.disabled || element.readOnly) throw "That field is disabled or read-only.";
    const isField = ["input", "textarea"].includes(element.localName);
    if (!(isField || element.isContentEditable) || /^(checkbox|radio|file|submit|button)$/.test(element.type))
        throw "That element takes no text. Choose a textbox, or use click or select.";
    element.focus();
    if (/^(date|time|datetime-local|month|week|color|range)$/.test(element.type)) {
        element.value = value;
        if (element.value != value.toLowerCase() && element.value != value)
            throw `That is no ${element.type}. Write dates as 2025-01-31, and times as 14:30.`;
        for (const name of ["input", "change"]) element.dispatchEvent(new Event(name, {bubbles: true}));
        return false;
    }
    isField ? element.select() : element.ownerDocument.getSelection().selectAllChildren(element);
    return true;
}"""
_SELECT = """(element, wanted) => {
    if (element.localName != "select") throw "That is no native list. Click it, then click its option.";
    if (element.disabled) throw "That list is disabled.";
    const options = [...element.options].filter(each => !each.disabled);
    const chosen = wanted.map(word => options.find(each => each.label == word)
        ?? options.find(each => each.value == word));
    if (!chosen.length || chosen.includes(undefined))
        throw `Give values from: ${JSON.stringify(options.map(each => each.label))}`;
    element.selectedIndex = -1;
    for (const option of chosen) option.selected = true;
    for (const name of ["input", "change"]) element.dispatchEvent(new Event(name, {bubbles: true}));
}"""
_STATE = """element => element.localName == "select" ? "list"
    : /^(checkbox|radio)$/.test(element.type) ? element.checked
    : element.ariaChecked ? element.ariaChecked == "true" : "text"
"""


async def act(tab: Tab, request: Request) -> str | None:
    """Returns what a script gave, as JSON."""
    match request.kind:
        case "click":
            await _click(tab.element(request.ref), request)
        case "hover":
            await _move_to(tab.element(request.ref))
        case "drag":
            if not (request.start_ref and request.end_ref):
                raise ToolError("Give startRef and endRef.")
            await _drag(tab.element(request.start_ref), tab.element(request.end_ref))
        case "type":
            if request.text is None:
                raise ToolError("Give text, which replaces what the field holds.")
            await _type(tab.element(request.ref), request.text, request.slowly)
            if request.submit:
                await press(tab.session, "Enter")
        case "press":
            if request.ref:
                await tab.element(request.ref).run("element => element.focus()")
            await press(tab.session, request.key or "")
        case "select":
            await tab.element(request.ref).run(_SELECT, request.values)
        case "fill":
            if not request.fields:
                raise ToolError("Give fields, a list of {ref, value}.")
            for field in request.fields:
                await _fill(tab.element(field.ref), field)
        case "resize":
            if not (request.width and request.height):
                raise ToolError("Give width and height.")
            tab.resize(request.width, request.height)
        case "wait":
            await _wait(tab, request)
        case "evaluate":
            return await _evaluate(tab, request)
        case _:
            raise ToolError('Give request, such as {"kind": "click", "ref": "e12"}.')
    return None


async def _centre(element: Element) -> dict[str, float]:
    quads = (await element.session("DOM.getContentQuads", backendNodeId=element.number))["quads"]
    if not quads:
        raise ToolError("That element is not visible. Take a new snapshot.")
    quad = next((each for each in quads if each[0] != each[4] and each[1] != each[5]), quads[0])
    return {"x": sum(quad[::2]) / 4, "y": sum(quad[1::2]) / 4}


async def _move_to(element: Element) -> dict[str, float]:
    with suppress(Rejected):  # The next steps say why.
        await element.session("DOM.scrollIntoViewIfNeeded", backendNodeId=element.number)
    await element.run(_AIM)
    point = await _centre(element)
    await element.session("Input.dispatchMouseEvent", type="mouseMoved", **point)
    return point


async def _click(element: Element, request: Request) -> None:
    how = {"button": request.button, "modifiers": modifier_bits(request.modifiers), **await _move_to(element)}
    for count in (1, 2) if request.double_click else (1,):
        for phase in ("mousePressed", "mouseReleased"):
            await element.session("Input.dispatchMouseEvent", type=phase, clickCount=count, **how)


async def _drag(source: Element, target: Element) -> None:
    async def mouse(phase: str, point: dict[str, float]) -> None:
        await source.session("Input.dispatchMouseEvent", type=phase, button="left", clickCount=1, **point)

    if source.session != target.session:
        raise ToolError("Nothing can be dragged between frames of different sites.")
    start, end = await _move_to(source), await _centre(target)
    await mouse("mousePressed", start)
    for step in range(1, _DRAG_STEPS + 1):
        await mouse("mouseMoved", {k: start[k] + (end[k] - start[k]) * step / _DRAG_STEPS for k in start})
    await mouse("mouseReleased", end)


async def _type(element: Element, text: str, slowly: bool) -> None:
    if not await element.run(_BEGIN_FILL, text):
        return
    if not text:
        await press(element.session, "Delete")
    elif slowly:
        for character in text:
            await press(element.session, character)
    else:
        await element.session("Input.insertText", text=text)


async def _fill(element: Element, field: Field) -> None:
    state = await element.run(_STATE)
    if state == "list":
        await element.run(_SELECT, [str(field.value)])
    elif state == "text":
        await _type(element, str(field.value), slowly=False)
    elif state != (str(field.value).lower() in ("true", "1", "on", "yes")):
        await _click(element, Request())


async def _wait(tab: Tab, request: Request) -> None:
    """The call's time limit bounds it."""
    conditions = [f"await ({request.fn}\n)()"] if request.fn else []
    for text, sign in ((request.text, ""), (request.text_gone, "!")):
        if text:
            conditions.append(f"{sign}document.body?.innerText.includes({jsonio.dumps(text).decode()})")
    if request.time_ms is None and not conditions:
        raise ToolError("Give text, textGone, timeMs or fn to wait for.")
    await trio.sleep((request.time_ms or 0) / 1000)
    while conditions:
        with suppress(Rejected):
            if await tab.evaluate(f"(async () => !!({' && '.join(conditions)}))()"):
                return
        await trio.sleep(0.1)


async def _evaluate(tab: Tab, request: Request) -> str:
    if not request.fn:
        raise ToolError("Give fn, a JavaScript function such as () => document.title.")
    source = request.fn.strip().rstrip(";")
    call = f"element => (value => typeof value == 'function' ? value(element) : value)({source}\n)"
    value = await (tab.element(request.ref).run(call) if request.ref else tab.evaluate(f"({call})()"))
    text = jsonio.dumps(value).decode()
    return (
        text
        if len(text) <= MAX_VALUE_CHARS
        else f"{text[:MAX_VALUE_CHARS]} [cut from {len(text):,} characters]"
    )
