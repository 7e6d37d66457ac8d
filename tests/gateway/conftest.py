"""One gateway process serves a whole module, so each test uses sessions and addresses of its own."""

import pytest

from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.gateway.kit import UNUSED_SECRET, config_for, respond
from tests.gateway.rig import Rig
from tests.support.gateway import Gateway


@pytest.fixture(scope="module")
def model():
    with FakeModel(respond) as server:
        yield server


@pytest.fixture(scope="module")
def telegram():
    with FakeTelegram() as server:
        yield server


@pytest.fixture(scope="module")
def bot(telegram):
    return telegram.add_bot("home_bot")


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model, telegram, bot):
    with Gateway(tmp_path_factory.mktemp("home"), config_for(model)) as running:
        running.start(
            gateway={"trustedProxies": ["127.0.0.1"], "allowedHosts": ["pi.example.net"]},
            hooks={"token": UNUSED_SECRET},
            channels={"telegram": {"apiRoot": telegram.url, "botToken": bot.token, "allowFrom": [1001]}},
        )
        bot.wait_for_poll()
        yield running
    assert "Traceback" not in running.log


@pytest.fixture
def api(gateway):
    with gateway.api() as client:
        yield client


@pytest.fixture
async def rig(tmp_path, nursery, monkeypatch):
    async def gateway_health(gateway):
        return {}

    # The journal's thread would not keep up with the mock clock.
    for module in ("server.websocket", "api"):
        monkeypatch.setattr(f"clawtrio.gateway.{module}.gateway_health", gateway_health)
    return Rig(tmp_path, nursery)
