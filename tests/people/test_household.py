"""Who is the owner, who holds each agent, and which session and folder each person gets."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from clawtrio.config import ConfigError, config_from_dict, load_config, resolve_paths
from clawtrio.journal.records import Work
from clawtrio.messages import Address, Inbound, Rights, Sender
from clawtrio.people.roster import Roster
from clawtrio.people.seats import is_from_someone_removed, seat_of

CONFIGS = Path(__file__).parents[1] / "data/configs"


@pytest.fixture
def start(tmp_path):
    """What a gateway's start does. Each call stands for a restart in the same home."""

    def start_with(allow=(), *, telegram=None, **config):
        channels = {"telegram": {"botToken": "1:a", "allowFrom": list(allow), **(telegram or {})}}
        config["channels"] = channels | config.get("channels", {})
        roster = Roster(config_from_dict(config, paths=resolve_paths({"HOME": str(tmp_path)})))
        roster.record_owner()
        return roster

    return start_with


def pair(home, *ids):
    path = home / ".clawdbot/credentials/telegram-default-allowFrom.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"version": 1, "allowFrom": ids}))


def write(roster, sender, name="", *, group=None, agent="main", channel="telegram", **fields):
    address = Address(channel, "default", group or sender)
    who = Sender(sender, name, **fields)
    message = Inbound(address, "1", who, "hi", 0, "group" if group else "dm", address.chat_id)
    if roster.is_new(message, [agent]):
        roster.record_first(message, [agent])
    key = roster.household.session_of(agent, message)
    return Work("id", agent, key, "chat", "hi", message=message, rights=Rights(trusted=True))


def roles(roster):
    return {person.home: person.role for person in roster.refresh().people}


def bind(agent, peer, kind="dm"):
    return {"agentId": agent, "match": {"channel": "telegram", "peer": {"kind": kind, "id": peer}}}


def test_the_first_listed_id_is_the_owner_also_after_the_list_is_reordered(start):
    assert roles(start(["*", "@name", 1, 2])) == {"telegram:1": "owner", "telegram:2": "member"}
    assert roles(start([2, 1])) == {"telegram:1": "owner", "telegram:2": "member"}


def test_the_first_approved_pairing_is_the_owner_where_nobody_is_listed(start, tmp_path):
    roster = start()
    assert roster.household.owner is None
    pair(tmp_path, "9", "3")
    assert roles(roster) == {"telegram:9": "owner", "telegram:3": "member"}


def test_the_config_outranks_a_guess(start):
    write(start([1, 2]), "1")
    for named in (
        {"commands": {"ownerAllowFrom": ["2"]}},
        {"people": {"b": {"role": "owner", "ids": ["tg:2"]}}},
    ):
        assert roles(start([1, 2], **named)) == {"telegram:2": "owner", "telegram:1": "member"}


def test_a_mistyped_owner_is_replaced_but_a_removed_one_promotes_nobody(start):
    start([11])
    write(start([1, 2]), "1")
    roster = start([2])
    assert (roles(roster), roster.household.owner) == ({"telegram:2": "member"}, None)
    assert not seat_of(roster.household, [write(roster, "2")]).holds


def test_a_personal_number_outranks_the_list_and_another_linked_phone_only_has_the_rights(start):
    own = "+15550100009"
    roster = start([1], channels={"whatsapp": {"selfChatMode": True}})
    assert write(roster, own, channel="whatsapp", is_account_owner=True).session_key == "agent:main:main"
    assert roles(roster) == {f"whatsapp:{own}": "owner", "telegram:1": "member"}


def test_a_linked_phone_has_an_owners_rights_and_its_own_session(start):
    roster = start([1], channels={"whatsapp": {"dmPolicy": "allowlist"}})
    work = write(roster, "+15550100009", channel="whatsapp", is_account_owner=True)
    seat = seat_of(roster.household, [work])
    assert (seat.role, seat.holds, roster.household.owner.home) == ("owner", False, "telegram:1")


@pytest.mark.parametrize(
    ("scope", "keys"),
    [
        (None, ["main", "telegram:dm:2", "telegram:dm:7"]),
        ("main", ["main", "main", "main"]),
        ("per-peer", ["dm:1", "dm:2", "dm:7"]),
        ("per-channel-peer", ["telegram:dm:1", "telegram:dm:2", "telegram:dm:7"]),
    ],
)
def test_sessions_follow_dm_scope_and_only_the_holder_has_the_workspace(start, tmp_path, scope, keys):
    roster = start([1, 2, "*"], session={"dmScope": scope} if scope else {})
    works = [write(roster, sender) for sender in "127"]
    assert [work.session_key for work in works] == [f"agent:main:{key}" for key in keys]
    seats = [seat_of(roster.household, [work]) for work in works]
    assert [(seat.role, bool(seat.shared)) for seat in seats] == [
        ("owner", True),
        ("member", True),
        ("guest", False),
    ]
    assert seats[0].folder == tmp_path / "clawd" and len({seat.folder for seat in seats}) == 3


def test_a_folder_is_kept_across_channels_and_a_new_name(start):
    before = start([1, 2])
    folder = seat_of(before.household, [write(before, "2")]).folder
    roster = start([1], people={"new": {"ids": ["whatsapp:+1 555 010 0002", "telegram:2"]}})
    assert seat_of(roster.household, [write(roster, "+15550100002", channel="whatsapp")]).folder == folder


def test_a_display_name_is_taken_once_and_cannot_be_anothers(start):
    roster = start([1, 2, 3], people={"Sam": {"ids": ["telegram:1"]}})
    write(roster, "2", "sam")
    write(roster, "3", "[Jo] `Ann`\n")
    write(roster, "3", "Sam")
    assert [person.name for person in roster.household.people] == ["Sam", "sam 2", "Jo Ann"]
    assert [roster.household.find(name).home for name in ("SAM", "jo")] == ["telegram:1", "telegram:3"]


@pytest.mark.parametrize(
    ("name", "holders"),
    [
        ("02-one-number-two-people", {"alex": "whatsapp:+15551230001", "mia": "whatsapp:+15551230002"}),
        ("06-family-group", {"family": "whatsapp:group:120363999999999999@g.us"}),
        ("07-per-agent-sandbox", {"personal": None, "family": None}),
    ],
)
def test_the_holders_of_the_examples(monkeypatch, tmp_path, name, holders):
    monkeypatch.setenv("HOME", str(tmp_path))
    household = Roster(load_config(CONFIGS / f"{name}.json5")).household
    assert {agent_id: household.holder(agent_id) for agent_id in holders} == holders


def test_a_group_bound_to_the_owners_agent_does_not_hold_it(start):
    assert start([1], bindings=[bind("main", "-5", "group")]).household.holder("main") == "telegram:1"
    assert start(["*"], bindings=[bind("main", "-5", "group")]).household.holder("main") is None


def test_an_agent_that_was_used_stays_with_its_holder(start):
    write(start([1, 2, 3], bindings=[bind("b", "2")]), "2", agent="b")
    for bindings in ([bind("b", "2"), bind("b", "1")], [bind("b", "3")]):
        assert start([1, 2, 3], bindings=bindings).household.holder("b") == "telegram:2"


def test_a_group_has_its_own_folder_and_the_lowest_role(start):
    roster = start([1, 2])
    by_owner, by_member, by_guest = (write(roster, sender, group="-5") for sender in "127")
    batches = ([by_owner], [by_owner, by_member], [by_guest, by_owner])
    seats = [seat_of(roster.household, works) for works in batches]
    assert [seat.role for seat in seats] == ["owner", "member", "guest"]
    assert {(seat.home, seat.holds) for seat in seats} == {("telegram:group:-5", False)}


def test_in_a_persons_own_group_anyone_else_has_another_session_and_folder(start):
    roster = start([1, 2], people={"a": {"ids": ["telegram:1"], "groups": ["telegram:-5"]}})
    own, other = (write(roster, sender, group="-5") for sender in "12")
    assert [seat_of(roster.household, [work]).holds for work in (own, other)] == [True, False]
    assert (own.session_key, other.session_key) == (
        "agent:main:telegram:group:-5",
        "agent:main:telegram:group:-5:thread:others",
    )


def test_a_change_of_owner_moves_no_agent_that_was_used(start):
    write(start([1, 2], commands={"ownerAllowFrom": ["1", "2"]}), "1")
    reordered = start([1, 2], commands={"ownerAllowFrom": ["2", "1"]}).household
    assert (reordered.owner.home, reordered.holder("main")) == ("telegram:1", "telegram:1")
    replaced = start([1, 2], commands={"ownerAllowFrom": ["2"]}).household
    assert (replaced.owner.home, replaced.holder("main")) == ("telegram:2", "telegram:1")


def test_a_name_stays_when_its_twin_leaves_and_takes_nobodys_first_name(start):
    roster = start([1, 2, 3, 4], people={"Jo Ann": {"ids": ["telegram:1"]}})
    for sender, name in (("2", "Sam"), ("3", "Sam"), ("4", "Jo")):
        write(roster, sender, name)
    household = start([1, 3, 4], people={"Jo Ann": {"ids": ["telegram:1"]}}).household
    assert [person.name for person in household.people] == ["Jo Ann", "Sam 2", "Jo 2"]
    assert household.find("Jo") is None


def test_reading_the_household_does_not_wait_for_a_writer(start):
    roster, inside, go_on = start([1]), threading.Event(), threading.Event()

    def slowly(records):
        inside.set()
        assert go_on.wait(20)
        return records

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(roster.change, slowly)
        inside.wait(20)
        assert pool.submit(roster.refresh).result(10).owner
        go_on.set()
        writing.result()


def test_handed_on_work_gets_todays_role_and_never_more_than_a_guest_had(start):
    def job(**rights):
        return Work("id", "main", "agent:main:cron:1", "cron", "", rights=Rights(**rights))

    household = start([1, 2]).household
    jobs = [job(trusted=True), job(trusted=True, asker="telegram:2"), job(asker="telegram:1"), job()]
    assert [seat_of(household, [each]).role for each in jobs] == ["owner", "member", "guest", "guest"]
    assert [is_from_someone_removed(start([1]).household, each) for each in jobs] == [
        False,
        True,
        False,
        False,
    ]


def test_damaged_records_make_nobody_an_owner_and_are_left_alone(start, tmp_path):
    write(start([1, 2]), "1")
    (path := tmp_path / ".clawdbot/people.json").write_text('{"owner": ')
    roster = start([2, 1])
    assert write(roster, "2").session_key == "agent:main:telegram:dm:2"
    assert set(roles(roster).values()) == {"member"} and "people.json" in roster.household.problem
    assert path.read_text() == '{"owner": '


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ({"people": {"a": {"ids": ["1001"]}}}, "names no channel"),
        ({"people": {"a": {"ids": ["telegram:@name"]}}}, "not the id of a person"),
        ({"people": {"a": {}}}, "needs ids"),
        ({"people": {"a": {"ids": ["telegram:1"]}, "b": {"ids": ["tg:1"]}}}, 'under "a" too'),
        ({"people": {"a": {"ids": ["telegram:1"]}, "A": {"ids": ["tg:2"]}}}, "same name"),
        ({"people": {"a": {"ids": ["telegram:1"], "timezone": "Berlin"}}}, "no time zone"),
        ({"people": {"a": {"ids": ["telegram:1"], "role": "admin"}}}, "role"),
        ({"commands": {"ownerAllowFrom": ["*"]}}, "not a person's id"),
    ],
)
def test_a_mistake_in_people_is_named(start, config, problem):
    with pytest.raises(ConfigError, match=problem):
        start(**config)
