"""Nodes for the tests: a real process, and a scripted phone."""

import json
import subprocess
from pathlib import Path

from tests.gateway.kit import fresh
from tests.support.api import Api
from tests.support.cli import COMMAND, clean_env
from tests.support.gateway import wait_until
from tests.system.e2e.chats import do

PHONE_COMMANDS = [
    *(f"canvas.{action}" for action in ("present", "navigate", "eval", "snapshot", "hide")),
    *("camera.snap", "screen.record", "location.get", "system.notify", "system.run"),
]


class NodeProcess:
    def __init__(self, home, command, env):
        self.home = Path(home)
        self._log = self.home / "node.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=home, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text, count=1):
        wait_until(lambda: self.log.count(text) >= count, 60, f"{text!r} in the node's log")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
        print(self.log)
        assert "Traceback" not in self.log


def our_node(home, port, name, host="127.0.0.1", **env):
    command = [COMMAND, "node", "run", "--host", host, "--port", str(port), "--display-name", name]
    return NodeProcess(home, command, clean_env(home, **env))


def connected_id(api, name):
    def look():
        nodes = api.call("node.list")["nodes"]
        return [node["nodeId"] for node in nodes if node["connected"] and node.get("displayName") == name]

    return wait_until(look, 90, f"the node {name}")[0]


def invocation(node_id, command, params=None, **more):
    return {"nodeId": node_id, "command": command, "params": params, "idempotencyKey": fresh(), **more}


def set_rules(api, node_id, **rules):
    """Replace the node's approvals with these, for every agent."""
    base = api.call("exec.approvals.node.get", {"nodeId": node_id})["hash"]
    file = {"version": 1, "agents": {"*": rules}}
    api.call("exec.approvals.node.set", {"nodeId": node_id, "baseHash": base, "file": file})


class ToolUse:
    """An agent's call of one tool, in a session of its own."""

    def __init__(self, api, agent, tool, **arguments):
        self._api, self._session = api, f"agent:{agent}:{fresh()}"
        params = {"message": do(tool, **arguments), "idempotencyKey": fresh(), "sessionKey": self._session}
        self._request = api.request("agent", params)
        api.response(self._request)

    def _questions(self):
        asked = self._api.events("exec.approval.requested")
        return [each for each in asked if each["request"]["sessionKey"] == self._session]

    def decide(self, decision):
        while not self._questions():
            self._api.receive()
        self._api.call("exec.approval.resolve", {"id": self._questions()[0]["id"], "decision": decision})
        return self

    def stop(self):
        self._api.call("chat.abort", {"sessionKey": self._session})

    @property
    def result(self):
        return self._api.response(self._request)["result"]["payloads"][0]["text"].strip("`\n")


class Phone(Api):
    def __init__(self, gateway, identity, name="phone", platform="macos", headers=None):
        super().__init__(gateway.port, headers)
        client = {"id": "test", "version": "1", "platform": platform, "mode": "node", "displayName": name}
        self.connect = self.params(
            gateway.token, identity, client=client, role="node", scopes=[], commands=PHONE_COMMANDS
        )
        self.id = self.connect["device"]["id"]
        self._taken = 0

    def join(self):
        self.call("connect", self.connect)
        return self

    def next_request(self):
        while len(self.events("node.invoke.request")) <= self._taken:
            self.receive()
        request = self.events("node.invoke.request")[self._taken]
        self._taken += 1
        return {**request, "params": json.loads(request.get("paramsJSON", "null"))}

    def answer(self, payload=None):
        request = self.next_request()
        self.call(
            "node.invoke.result", {"id": request["id"], "nodeId": self.id, "ok": True, "payload": payload}
        )
        return request
