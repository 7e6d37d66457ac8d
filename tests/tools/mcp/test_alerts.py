"""When a server is a fault for the owner, and when that is over."""

import sys

import trio
import trio.testing

from clawtrio.alerts import Alerts
from clawtrio.net.oauth import Grant, GrantFile, OAuthClient
from clawtrio.tools.mcp.faults import FaultWatch
from clawtrio.tools.mcp.keys import grant_path
from clawtrio.tools.tool import ToolError
from tests.support.waiting import eventually
from tests.tools.external_kit import running
from tests.tools.mcp import sized_server
from tests.tools.mcp.hosted import Hosted, serving, tool


async def test_a_restart_is_no_fault_and_a_crash_loop_is_one(autojump_clock):
    alerts, seen = Alerts(), []
    watch = FaultWatch(("work", "mail"), alerts)

    async def record():
        while True:
            await alerts.changed.park()
            seen.append((trio.current_time(), len(alerts.by_scope["mcp/mail/work"])))

    async def run_then_crash(up, down):
        watch.connected()
        await trio.sleep(up)
        watch.failed(ToolError("it ended"))
        await trio.sleep(down)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch.run)
        nursery.start_soon(record)
        await run_then_crash(86, 14)
        await run_then_crash(100, 2)
        for _ in range(20):
            await run_then_crash(1, 4)
        watch.connected()
        await trio.sleep(100)
        nursery.cancel_scope.cancel()
    # The loop's first crash is at 203 s, and its last start at 302 s.
    assert seen == [(0, 0), (218, 1), (312, 0)]


async def test_a_server_that_a_call_finds_dead_is_reported_until_it_is_back(tmp_path, mock_clock):
    mock_clock.rate = 1
    with Hosted(tool("on")) as web:
        config = serving(home=web)
        config["mcp"]["servers"]["home"]["headers"] = {"X-Key": "swordfish"}
        async with running(tmp_path, config) as rig:
            turn = await rig.turn()
            mock_clock.jump(20)
            web.stop()
            await turn.error("home__on")
            with trio.fail_after(30):
                while not rig.alerts.by_scope.get("mcp/home"):
                    await trio.sleep(0.01)
                    mock_clock.jump(1)
            assert rig.alerts.by_scope["mcp/home"][0].problem.startswith("The MCP server home is not working")
            web.start()
            mock_clock.jump(30)
            await eventually(lambda: rig.alerts.by_scope["mcp/home"] == ())
            await turn.ok("home__on")


async def test_a_missing_program_is_a_fault_until_it_is_installed_or_taken_out(tmp_path, mock_clock):
    def faulty():
        return {scope for scope, alerts in rig.alerts.by_scope.items() if alerts}

    mock_clock.rate = 1
    program = tmp_path / "program"
    servers = {"late": {"command": str(program)}, "gone": {"command": "no-such-program"}}
    async with running(tmp_path, {"mcp": {"servers": servers}}) as rig:
        await eventually(lambda: faulty() == {"mcp/late", "mcp/gone"})
        program.write_text(f"#!/bin/sh\nexec {sys.executable} -S {sized_server.__file__}\n")
        program.chmod(0o755)
        mock_clock.jump(300)
        await eventually(lambda: faulty() == {"mcp/gone"})
        rig.reload({"mcp": {"servers": {"late": servers["late"]}}})
        assert (await rig.names(), faulty()) == (["late__t0"], set())


async def test_a_server_that_lists_tools_but_refuses_calls_is_reported_until_that_is_mended(tmp_path):
    async def refused():
        web.challenge = 'Bearer error="insufficient_scope", scope="doors"'
        await turn.error("home__unlock")
        web.challenge = None
        await eventually(lambda: rig.alerts.by_scope.get("mcp/home"))

    with Hosted(tool("unlock"), tool("look")) as web:
        async with running(tmp_path, serving(home=web)) as rig:
            turn = await rig.turn()
            await refused()
            await turn.ok("home__look")
            await trio.testing.wait_all_tasks_blocked()
            assert "`clawtrio mcp login home --scope doors`" in rig.alerts.by_scope["mcp/home"][0].fix
            await turn.ok("home__unlock")
            await eventually(lambda: not rig.alerts.by_scope["mcp/home"])

            await refused()
            client = OAuthClient(token_endpoint=web.url, client_id="id", resource=web.entry["url"])
            grants = GrantFile(grant_path(turn.context.config.paths, (None, "home")))
            await grants.save(Grant(client=client, access_token="new"))
            await eventually(lambda: not rig.alerts.by_scope["mcp/home"])
