import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawtrio.config import load_config
from clawtrio.routing import build_router
from clawtrio.session_key import SessionKey
from tests.support.cli import clean_env, write_config

# Names that a search for text in a key would take for its kind.
NAMES = st.sampled_from(
    ["home", "group", "channel", "dm", "subagent", "cron", "hook", "thread", "topic", "for"]
)
SCOPES = ("main", "per-peer", "per-channel-peer", "per-account-channel-peer")


@pytest.mark.parametrize(
    ("text", "agent_id", "kind", "thread"),
    [
        ("agent:main:main", "main", "other", None),
        ("agent:group:main", "group", "other", None),
        ("agent:subagent:main", "subagent", "other", None),
        ("agent:thread:main", "thread", "other", None),
        ("Agent:Main:Subagent:1", "main", "subagent", None),
        ("agent:main:cron:1", "main", "cron", None),
        ("agent:main:hook:mail:group:5", "main", "hook", None),
        ("agent:main:telegram:group:-100:topic:7", "main", "group", "7"),
        ("agent:main:slack:channel:c1:thread:17.2", "main", "channel", "17.2"),
        ("agent:main:main:thread:9", "main", "other", "9"),
        ("agent:work:for:group:main", "work", "other", None),
        ("agent:work:for:home:for:main:telegram:dm:5", "work", "dm", None),
        ("agent:work:for:home:subagent:1", "work", "other", None),
        ("telegram:group:-100", "", "group", None),
        ("global", "", "other", None),
    ],
)
def test_a_key_is_read_by_position(text, agent_id, kind, thread):
    key = SessionKey.parse(text)
    assert (str(key), key.agent_id, key.kind, key.thread) == (text, agent_id, kind, thread)


@pytest.fixture(scope="module")
def routers(tmp_path_factory):
    def router(scope):
        home = tmp_path_factory.mktemp("home")
        write_config(home, f'{{session: {{dmScope: "{scope}"}}}}')
        return build_router(load_config(environ=clean_env(home)))

    return {scope: router(scope) for scope in SCOPES}


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    scope=st.sampled_from(SCOPES),
    agent_id=NAMES,
    account_id=NAMES | st.sampled_from(["bot:home", "group:home", "a:b:c"]),
    kind=st.sampled_from(["dm", "group", "channel"]),
    peer_id=st.sampled_from(["5", "+15550100", "thread", "topic", "!room:example.org"]),
    thread=st.sampled_from([None, "7", "17.25"]),
    other_agent=NAMES,
)
def test_each_key_that_the_router_makes_reads_back(
    routers, scope, agent_id, account_id, kind, peer_id, thread, other_agent
):
    key = SessionKey.parse(
        routers[scope].session_key_for(agent_id, "slack", account_id, kind, peer_id, thread)
    )
    expected = ("other" if (scope, kind) == ("main", "dm") else kind, thread)
    assert (key.agent_id, key.kind, key.thread) == (agent_id, *expected)
    delegated = key.delegated_to(other_agent)
    assert (delegated.agent_id, delegated.kind, delegated.thread) == (other_agent, *expected)
