"""One gateway and one `clawtrio node run`, called box, serve every test here."""

import pytest

from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.gateway.kit import TOKEN, config_for
from tests.gateway.nodes.kit import Phone, connected_id, our_node, set_rules
from tests.support.gateway import Gateway
from tests.system.e2e.chats import obey

AGENTS = [
    {"id": "main"},
    {"id": "remote", "tools": {"exec": {"host": "node", "node": "box"}}},
    {"id": "trusted", "tools": {"exec": {"host": "node", "security": "full"}}},
    {"id": "quiet", "tools": {"exec": {"host": "node", "node": "box", "ask": "off"}}},
    {"id": "noexec", "tools": {"deny": ["exec"]}},
    {"id": "locked", "tools": {"exec": {"security": "deny"}}},
    {"id": "nonodes", "tools": {"deny": ["group:nodes", "group:ui"]}},
]


@pytest.fixture(scope="package")
def model():
    with FakeModel(obey) as server:
        yield server


@pytest.fixture(scope="package")
def telegram():
    with FakeTelegram() as server:
        yield server


@pytest.fixture(scope="package")
def bot(telegram):
    return telegram.add_bot("home_bot")


@pytest.fixture(scope="package")
def gateway(tmp_path_factory, model, telegram, bot):
    with Gateway(tmp_path_factory.mktemp("home"), config_for(model)) as running:
        nodes = {"allowCommands": ["agent.request", "chat.subscribe"], "denyCommands": [" Screen.* "]}
        yield running.start(
            agents={"list": AGENTS},
            gateway={"nodes": nodes},
            messages={"queue": {"debounceMs": 0}},
            channels={"telegram": {"apiRoot": telegram.url, "botToken": bot.token, "allowFrom": [1001]}},
        )
    assert "Traceback" not in running.log


@pytest.fixture(scope="package")
def running_box(tmp_path_factory, gateway):
    with our_node(tmp_path_factory.mktemp("box"), gateway.port, "box", CLAWDBOT_GATEWAY_TOKEN=TOKEN) as node:
        yield node


@pytest.fixture
def box(running_box, api):
    """With no approvals."""
    running_box.id = connected_id(api, "box")
    set_rules(api, running_box.id)
    return running_box


@pytest.fixture
def phone(gateway, tmp_path):
    with Phone(gateway, tmp_path / "phone.json", tmp_path.name) as node:
        yield node.join()
