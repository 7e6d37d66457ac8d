"""The daily checks, as the gateway's alerting runs them."""

from datetime import date, timedelta
from types import SimpleNamespace

import pytest
import trio

from clawtrio.alerting import checks
from clawtrio.alerting.service import DAY_SECONDS, Alerting
from clawtrio.alerts import Alert
from clawtrio.config.channel_type import channel_type
from clawtrio.providers import model_table
from clawtrio.providers.model_table import Row
from tests.automation.conftest import home  # noqa: F401
from tests.support.waiting import eventually

END = date(2031, 3, 31)
AGED = Alert("aged", "Its library is old.", "Upgrade it.", "Its library is new.")


class Parts:
    """A gateway without its server: the core, and what else alerting is given."""

    def __init__(self, core, **others):
        self._core = core
        vars(self).update(others)

    @property
    def snapshot(self):
        return self._core.snapshots.current

    def __getattr__(self, name):
        return getattr(self._core, name)


@pytest.fixture
def calendar(tmp_path, monkeypatch):
    """`today` is the checks' date, and `upkeep` what the Telegram account reports."""
    calendar = SimpleNamespace(today=END - timedelta(61), upkeep=[])
    (table := tmp_path / "table").write_bytes(model_table.encode("", [Row("anthropic/old", retires=END)]))
    monkeypatch.setattr(model_table, "PACKAGED", table)
    monkeypatch.setattr(checks, "date", SimpleNamespace(today=lambda: calendar.today))
    monkeypatch.setattr(type(channel_type("telegram")), "alerts", lambda *_: calendar.upkeep)
    return calendar


async def test_retirement_and_upkeep_are_checked_daily_and_at_a_reload(home, calendar):  # noqa: F811
    async with home.running(agents={"defaults": {"model": "anthropic/old"}}):
        core = home.core
        gateway = Parts(core, reloader=SimpleNamespace(), automation=home.automation, storage_problem=None)
        async with trio.open_nursery() as tasks:
            await Alerting(gateway).start(tasks)

            def found():
                return {scope for scope, _ in core.alerts.current if scope.startswith(("retire", "upkeep"))}

            await eventually(lambda: "upkeep/telegram/default" in core.alerts.by_scope)
            assert not found()

            calendar.today, calendar.upkeep = END - timedelta(60), [AGED]
            await home.pass_time(DAY_SECONDS)
            await eventually(lambda: found() == {"retirement", "upkeep/telegram/default"})

            calendar.upkeep = []
            await home.reload(agents={"defaults": {"model": "fake/small"}})
            gateway.reloader.on_attempt(None)
            await eventually(lambda: not found())
            tasks.cancel_scope.cancel()
