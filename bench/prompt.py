"""Characters of system prompt and tool schemas that a real gateway sends from a fresh workspace."""

import json
import tempfile

from clawtrio.cli.output import print_table
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.gateway.nodes.kit import Phone
from tests.support.gateway import Gateway

LIMIT = 12_000
# The tools that appear only once they are configured. None of them is called.
OPTIONAL = {
    "tools": {"web": {"search": {"apiKey": "unused"}}},
    "browser": {"enabled": True},
    "messages": {"tts": {"cli": {"command": "unused"}}},
}


def first_request(sections, with_node):
    with tempfile.TemporaryDirectory() as home, FakeModel() as model, FakeTelegram() as telegram:
        bot = telegram.add_bot("bench_bot")
        config = {
            "models": {"providers": {"fake": model.provider()}},
            "agents": {"defaults": {"model": "fake/small"}},
            "channels": {"telegram": {"apiRoot": telegram.url, "botToken": bot.token, "allowFrom": [1]}},
        }
        gateway = Gateway(home, config)
        try:
            gateway.start(**sections)
            if with_node:  # Its tools stay after it has left.
                with Phone(gateway, gateway.home / "phone.json") as phone:
                    phone.join()
                    gateway.wait_for_log("has connected")
            bot.dm(1, "hello")
            return model.wait_for_requests(1)[0]
        finally:
            gateway.kill()


def measure() -> list[dict]:
    rows = []
    for name, sections in (("default", {}), ("with optional tools", OPTIONAL)):
        asked = first_request(sections, with_node=bool(sections))
        schemas = len(json.dumps(asked.body["tools"], separators=(",", ":"), ensure_ascii=False))
        rows.append(
            {
                "config": name,
                "tools": len(asked.tools),
                "system_prompt": len(asked.system),
                "tool_schemas": schemas,
                "characters": len(asked.system) + schemas,
                "limit": LIMIT,
                "names": " ".join(tool["function"]["name"] for tool in asked.body["tools"]),
            }
        )
    return rows


if __name__ == "__main__":
    measured = measure()
    print_table(list(measured[0]), [list(row.values()) for row in measured])
