"""Several people's browsers on one machine."""

import pytest
import trio

from tests.support.waiting import eventually
from tests.tools.browser.kit import Driver, processes_using
from tests.tools.external_kit import running

MEMBER = {"role": "member", "asker": "telegram:1002", "session_key": "agent:main:telegram:dm:1002"}
GUEST = {"role": "guest", "asker": "telegram:3001", "session_key": "agent:main:telegram:dm:3001"}


@pytest.mark.parametrize(
    ("shared", "offered"),
    [({}, [1, 0, 0]), ({"sharedWith": "members"}, [1, 1, 0]), ({"sharedWith": "guests"}, [1, 1, 1])],
)
async def test_another_machines_browser_is_the_owners_unless_shared(tmp_path, site, shared, offered):
    async with running(tmp_path, {"browser": {"cdpUrl": site.url, **shared}}) as rig:
        assert [len(await rig.names(**caller)) for caller in ({}, MEMBER, GUEST)] == offered


async def test_an_open_private_network_is_not_a_members(tmp_path, chromium, private):
    async with running(tmp_path, {"browser": {"allowPrivateNetwork": True}}) as rig:
        member = Driver(await rig.turn(**MEMBER))
        assert "private address" in await member.error("open", targetUrl=private.url)
    assert private.seen == []


async def test_a_lowered_role_does_not_keep_the_running_browsers_reach(tmp_path, chromium, site):
    async with running(tmp_path, {"browser": {"allowHosts": [site.url], "sharedWith": "members"}}) as rig:
        await Driver(await rig.turn(**MEMBER))("open", targetUrl=site.url)
        lowered = Driver(await rig.turn(**{**MEMBER, "role": "guest"}))
        assert "No tab is open" in await lowered.error("snapshot")
        assert "private address" in await lowered.error("open", targetUrl=site.url)


@pytest.mark.limit("Browser: Running at once")
async def test_a_browser_in_a_call_is_not_ended_for_another(tmp_path, chromium, site):
    settings = {"allowHosts": [site.url], "sharedWith": "guests", "maxRunning": 1}
    async with running(tmp_path, {"browser": settings}) as rig, trio.open_nursery() as nursery:
        owner, guest = Driver(await rig.turn()), Driver(await rig.turn(**GUEST))
        nursery.start_soon(lambda: owner.error("open", targetUrl=f"{site.url}/silent", timeoutMs=4000))
        await eventually(lambda: site.seen)
        started = trio.current_time()
        await guest("open", targetUrl=site.url)
        assert trio.current_time() - started > 2
        assert (await owner.json("status"))["running"] is False


async def test_one_homes_browser_is_closed_before_its_profile_is_deleted(tmp_path, chromium, site):
    async with running(tmp_path, {"browser": {"allowHosts": [site.url], "sharedWith": "members"}}) as rig:
        member, owner = await rig.turn(**MEMBER), await rig.turn()
        for turn in (member, owner):
            await Driver(turn)("open", targetUrl=site.url)
        store = member.context.caller.seat.store
        assert processes_using(store)
        await rig.external.close_under([store])
        await eventually(lambda: not processes_using(store))
        assert (await Driver(owner).json("status"))["running"] is True
