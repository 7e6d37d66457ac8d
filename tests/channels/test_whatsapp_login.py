"""Linking and unlinking with no gateway. Beside one, see households/test_operating.py."""

import subprocess

import pytest
import trio

from clawtrio.channels.whatsapp import channel as adapter
from clawtrio.channels.whatsapp import linking
from clawtrio.channels.whatsapp.child.store import Store
from clawtrio.channels.whatsapp.folder import AuthFolder, LinkedDevice
from clawtrio.errors import UserError
from tests.channels.whatsapp_kit import (  # noqa: F401
    open_whatsapp_fixture,
    phone_fixture,
    received,
    running,
    whatsapp_fixture,
)
from tests.fakes.whatsapp import OWN
from tests.support.cli import COMMAND, clean_env, run_cli, write_config
from tests.support.waiting import is_running

WHATSAPP = ("--channel", "whatsapp")


def test_a_number_is_linked_beside_clawdbots_login_and_unlinked_again(whatsapp, tmp_path):
    write_config(
        tmp_path, {"channels": {"whatsapp": {"accounts": {"home": {}, "biz": {"authDir": "~/biz"}}}}}
    )
    phone = whatsapp.add_phone(tmp_path / "biz", linked=False)
    (tmp_path / "biz/creds.json").write_text("theirs")
    command = [COMMAND, "channels", "login", *WHATSAPP, "--account", "Biz"]
    environment = clean_env(tmp_path, **whatsapp.environment)

    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, encoding="utf-8") as login:
        try:
            assert "Clawdbot's login stays as it is" in login.stdout.readline()
            assert any("█" in line for line in login.stdout)
        finally:
            phone.scan()
        assert f"whatsapp/biz is linked to {OWN}" in login.stdout.read()
    assert login.returncode == 0 and not is_running(phone.pid)

    def logout():
        return run_cli(tmp_path, "channels", "logout", "--account", "biz", env=whatsapp.environment).stdout

    assert [logout(), logout()] == ["whatsapp/biz is logged out.\n", "whatsapp/biz is not linked.\n"]
    assert not phone.is_linked
    left = {path.name: path.read_text() for path in (tmp_path / "biz").rglob("*") if path.is_file()}
    assert left == {"creds.json": "theirs", "lock": ""}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--channel", "telegram"], "Only whatsapp has a login"),
        ([], "--account: home, biz"),
        (["--account", "../x"], "cannot be an account's id"),
        (["--account", "biz", "--phone", "0171 555"], "with its country code"),
    ],
)
def test_a_login_that_cannot_start_says_why(whatsapp, tmp_path, arguments, words):
    write_config(tmp_path, {"channels": {"whatsapp": {"accounts": {"home": {}, "biz": {}}}}})
    done = run_cli(tmp_path, "channels", "login", *arguments, env=whatsapp.environment)
    assert done.returncode == 1 and words in done.stderr


async def test_a_dead_login_is_replaced_by_a_typed_code(whatsapp, tmp_path, monkeypatch):
    monkeypatch.setattr(linking, "SETTLE_SECONDS", 0)
    phone, folder = whatsapp.add_phone(tmp_path), AuthFolder("default", str(tmp_path))
    before, codes = folder.link(), []
    phone.is_revoked = True

    async def show(code):
        codes.append(code.text)
        with pytest.raises(UserError, match="being linked elsewhere"):
            await linking.link(folder, show)
        phone.scan()

    link = await linking.link(folder, show, "00 1 555-010 9999")

    assert (codes, phone.pair_requests) == (["ABCD-1234"], [(OWN[1:], "Firefox (Linux)")])
    assert link == folder.link() and link.linked_at_ms > before.linked_at_ms


async def test_a_new_login_keeps_the_waiting_messages_of_its_own_number(
    open_whatsapp, phone, inbox, monkeypatch
):
    monkeypatch.setattr(linking, "SETTLE_SECONDS", 0)
    store = Store(str(phone.folder / "events.db"))
    store.connected_as(OWN, is_new_login=False)
    phone.dm("+15550100001", "taken before the logout", id="EARLIER", age=3600)
    store.insert(phone.queue.pop()[2])
    phone.is_linked = False

    async def scan(code):
        phone.scan()

    await linking.link(AuthFolder("default", str(phone.folder.parent)), scan)
    async with running(open_whatsapp(), inbox):
        phone.dm("+15550100001", "history", age=3600)
        await received(inbox, phone.dm("+15550100001", "new"))
    assert inbox.texts == ["taken before the logout", "new"]

    store.insert(b"for the old number")
    Store(str(phone.folder / "events.db")).connected_as("+15550108888", is_new_login=True)
    assert not phone.stored()


@pytest.mark.limit("WhatsApp: A login")
async def test_a_code_that_nobody_uses_links_nothing(whatsapp, tmp_path, monkeypatch):
    assert linking.LINK_SECONDS == 180
    monkeypatch.setattr(linking, "LINK_SECONDS", 0.1)
    whatsapp.add_phone(tmp_path, linked=False)
    with pytest.raises(UserError, match="No phone used the code in time"):
        await linking.link(folder := AuthFolder("default", str(tmp_path)), lambda _: trio.sleep(0))
    assert folder.link() is None


async def test_a_number_that_needs_a_passkey_is_told_so_at_once(whatsapp, tmp_path):
    whatsapp.add_phone(tmp_path, linked=False).qr_codes.append(b"passkey-request")
    with pytest.raises(UserError, match="wants a passkey"):
        await linking.link(AuthFolder("default", str(tmp_path)), lambda _: trio.sleep(0))


async def test_without_a_network_the_login_is_erased_and_the_phone_is_left_to_do(whatsapp, tmp_path):
    phone, folder = whatsapp.add_phone(tmp_path), AuthFolder("default", str(tmp_path))
    phone.fail("connect", "dial tcp: network is unreachable")
    assert "remove this device under Linked devices" in linking.describe(folder, await linking.unlink(folder))
    assert not (folder.link() or folder.has_keys())


@pytest.mark.parametrize("has_inotify", [True, False])
async def test_a_parked_account_notices_its_first_login(
    open_whatsapp, inbox, tmp_path, monkeypatch, has_inotify
):
    def no_inotify():
        raise OSError(0, "this system has no inotify")

    monkeypatch.setattr(adapter, "_LOGIN_CHECK_SECONDS", 3600 if has_inotify else 0.01)
    if not has_inotify:
        monkeypatch.setattr(adapter, "FileWatcher", no_inotify)
    folder = AuthFolder("default", str(tmp_path / "not/yet"))
    channel = open_whatsapp(authDir=str(folder.path.parent))
    with pytest.raises(UserError, match="not linked"):
        await channel.run(inbox)

    async def log_in():
        await trio.sleep(0.05)
        async with folder.locked(0):
            await trio.sleep(0.05)
            folder.save_link(LinkedDevice(OWN, 7, 0))

    with trio.fail_after(30):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(log_in)
            await channel.wait_for_fix()
            assert folder.link()
