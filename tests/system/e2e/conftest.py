"""A real gateway process, with one Telegram bot that users 1001 and 1002 may write to, and a fake model."""

import pytest

from tests.fakes.model import FakeModel
from tests.support.gateway import Gateway


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture
def gateway(tmp_path, model, telegram, bot):
    """Not yet started: `gateway.start(session={...})` merges sections into this config first."""
    config = {
        "models": {"providers": {"fake": model.provider()}},
        "agents": {"defaults": {"model": "fake/small"}},
        # So that no test depends on the hour at which it runs.
        "session": {"reset": {"mode": "idle", "idleMinutes": 600}},
        "messages": {"queue": {"debounceMs": 0}},
        "channels": {"telegram": {"apiRoot": telegram.url, "botToken": bot.token, "allowFrom": [1001, 1002]}},
    }
    with Gateway(tmp_path, config) as running:
        yield running
    assert "Traceback" not in running.log
