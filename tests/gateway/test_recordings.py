"""Requests that were recorded against Clawdbot get answers of the recorded shape."""

import jsonschema
import msgspec
import pytest

from clawtrio.gateway.auth.connect import ConnectParams
from clawtrio.gateway.auth.signature import verifies
from clawtrio.gateway.methods.table import SCOPES
from tests.gateway.kit import recording
from tests.support.api import Api

# Clawdbot's own bookkeeping, and what only its bundled parts have.
NOT_SENT = {
    "_trimmed",
    "abortedLastRun",
    "canvasHostUrl",
    "chatType",
    "deliveryContext",
    "lastChannel",
    "origin",
    "sessionFile",
    "signal",
    "skillsSnapshot",
    "systemImage",
    "systemPromptReport",
    "systemSent",
}
# Recorded in this order, against one gateway.
CONVERSATION = (
    "agent agent-silent chat chat-tool chat-command sessions info tui cli-agent cli-status cli-logs"
)


def differences(recorded, ours, path=""):
    """What `recorded` has that `ours` lacks, or holds with another type. Null fits anything."""
    if recorded is None or ours is None:
        return []
    kinds = [float if type(each) is int else type(each) for each in (recorded, ours)]
    if kinds[0] is not kinds[1]:
        return [f"{path} is a {kinds[1].__name__}"]
    if isinstance(recorded, list):
        # Some item of ours must have all that the first recorded one has.
        return min(
            (differences(recorded[0], item, f"{path}[]") for item in ours if recorded), key=len, default=[]
        )
    if not isinstance(recorded, dict):
        return []
    return [
        problem
        for key in recorded.keys() - NOT_SENT
        for problem in (
            differences(recorded[key], ours[key], f"{path}.{key}") if key in ours else [f"{path}.{key}"]
        )
    ]


def kind_of(event):
    payload = event["payload"]
    return (
        event["event"],
        payload["runId"],
        payload.get("state") or payload["data"].get("phase"),
        payload.get("stream"),
    )


def test_the_recorded_conversation(gateway, api):
    schema = gateway_schema(gateway)
    problems, events, answered = set(), [], 0
    for name in CONVERSATION.split():
        methods = {}
        for line in recording(name):
            frame = line["frame"]
            if frame["type"] == "req" and frame["method"] in SCOPES.keys() - {"config.get"}:
                methods[frame["id"]] = frame["method"]
                api.socket.send(frame)
            elif frame["type"] == "res" and frame["id"] in methods:
                ours, method = api.frame(frame["id"]), methods[frame["id"]]
                assert ours["ok"] == frame["ok"], (name, method, ours)
                problems.update(differences(frame, ours, method))
                if ours["ok"] and method != "agent":
                    result = {**schema["methods"][method]["result"], "$defs": schema["$defs"]}
                    jsonschema.Draft202012Validator(result).validate(ours["payload"])
                answered += 1
            elif frame.get("event") in ("agent", "chat") and not frame["payload"]["runId"].startswith(
                "inject"
            ):
                events.append(frame)
                if frame["payload"].get("state") == "final":
                    api.event("chat", runId=frame["payload"]["runId"], state="final")
    heard = {kind_of(frame): frame for frame in api.frames if frame.get("event") in ("agent", "chat")}
    for frame in events:
        kind = kind_of(frame)
        problems.update(differences(frame, heard[kind], frame["event"]) if kind in heard else [kind])
    assert answered > 40
    assert problems == {
        "agent.payload.data.meta",
        "agent.payload.data.partialResult.details",
        "agent.payload.data.result.details",
        "chat.payload.message.usage",
        "sessions.list.payload.sessions[].displayName",
        "system-presence.payload[].ip",
        # Clawdbot keeps a copy of a deleted transcript.
        "sessions.delete.payload.archived",
        # Clawdbot streams the start of NO_REPLY before it knows to keep silent.
        ("agent", "run-3", None, "assistant"),
        ("chat", "run-3", "delta", None),
    }


def gateway_schema(gateway):
    schema = msgspec.json.decode(gateway.cli("gateway", "schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    for method in schema["methods"].values():
        jsonschema.Draft202012Validator.check_schema(method["result"])
    assert schema["methods"].keys() == SCOPES.keys()
    return schema


def test_the_welcome(gateway, tmp_path):
    hello = next(line["frame"] for line in recording("cli-health") if line["frame"]["type"] == "res")
    with gateway.api(identity=tmp_path / "key") as api:
        assert set(differences(hello["payload"], api.hello)) == {".snapshot.presence[].ip"}


@pytest.mark.parametrize("name", ["cli-health", "tui", "node-host", "handshake-signed"])
def test_recorded_signatures_verify(name):
    sent = next(
        line["frame"]["params"] for line in recording(name) if line["frame"].get("method") == "connect"
    )
    connect = msgspec.convert(sent, ConnectParams)
    assert verifies(connect, connect.device)
    assert not verifies(msgspec.structs.replace(connect, scopes=("operator.write",)), connect.device)


# The others depend on the time and the nonce of the recording.
@pytest.mark.parametrize("number", [1, 2, 3, 4, 6, 7, 8, 10, 11, 14])
def test_recorded_refusals(gateway, number):
    frames = [line for line in recording("handshake-errors") if line["conn"] == number]
    with Api(gateway.port) as api:
        for line in frames:
            frame = line["frame"]
            if line["dir"] == "c2s":
                api.socket.send_text(frame["text"]) if frame.get("type") == "raw" else api.socket.send(frame)
            elif frame["type"] == "res":
                assert api.frame(frame["id"]) == frame
        assert api.closed() == (frames[-1]["frame"]["code"], frames[-1]["frame"]["reason"])
