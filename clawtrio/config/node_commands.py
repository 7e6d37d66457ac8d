"""The commands that each kind of node may be sent without an entry in `gateway.nodes.allowCommands`."""

APPROVALS_GET = "system.execApprovals.get"
APPROVALS_SET = "system.execApprovals.set"

_CANVAS = ("present", "hide", "navigate", "eval", "snapshot", "a2ui.push", "a2ui.pushJSONL", "a2ui.reset")
COMPUTER = {"system.run", "system.which", "system.notify", APPROVALS_GET, APPROVALS_SET, "browser.proxy"}
PHONE = {f"canvas.{action}" for action in _CANVAS} | {
    "camera.list",
    "camera.snap",
    "camera.clip",
    "screen.record",
    "location.get",
}
ANDROID = PHONE | {"sms.send"}
ANY_PLATFORM = ANDROID | COMPUTER
