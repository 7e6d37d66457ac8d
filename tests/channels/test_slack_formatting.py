import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawtrio.channels.slack.emoji import reaction_name
from clawtrio.channels.slack.formatting import as_mrkdwn, as_text, escape, without_leading_mention
from clawtrio.channels.slack.inbound import command_text

PIECES = [*"*_`~[]()<>|&!@#\\\n ", "```", "U0ALICE01", "here", "https://a.example/", "&lt;", "&#60;"]
markup = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("**bold** *thin* ~~gone~~ `a<b`", "*bold* _thin_ ~gone~ `a&lt;b`"),
        ("# Title\n\n- one\n- two", "*Title*\n\n• one\n• two"),
        ("**two\nlines**", "*two*\n*lines*"),
        ("[a > b](https://a.example/?x=1&y=2)", "<https://a.example/?x=1&amp;y=2|a &gt; b>"),
        ("<https://a.example>", "<https://a.example>"),
        ("[you](@U0ALICE01)", "you (@U0ALICE01)"),
        ("> said", "> said"),
        ("```python\nx = 1\n```", "```\nx = 1\n```"),
        ("````\n```\n````", "```\n``\u200b`\n```"),
    ],
)
def test_markdown_becomes_mrkdwn(markdown, mrkdwn):
    assert as_mrkdwn(markdown) == mrkdwn


def test_a_table_that_padding_would_make_too_long_stays_as_written():
    table = f"|{'a' * 40}|b|\n|-|-|\n" + "\n".join(["|1|2|"] * 200)
    assert as_mrkdwn(table) == table


@settings(derandomize=True, max_examples=300, deadline=None)
@given(markup)
def test_only_a_web_link_is_ever_sent_in_angle_brackets(markdown):
    assert not re.search("<(?!https://)", as_mrkdwn(markdown))


@settings(derandomize=True, deadline=None)
@given(markup)
def test_what_slack_escaped_is_read_as_it_was_typed(typed):
    assert as_text(escape(typed), {}) == typed


@pytest.mark.parametrize(
    ("mrkdwn", "text"),
    [
        ("ask <@U1> or <@U2|bob> or <@U3>", "ask @A&amp;B or @bob or @U3"),
        ("in <#C1|> and <#C2|help>", "in #general and #help"),
        ("<!here> <!subteam^S1|@staff> <!date^1^{date}|Monday>", "@here @staff Monday"),
        ("<http://a.example|a.example> <mailto:a@b.example|a@b.example>", "a.example a@b.example"),
        ("<https://a.example?x&amp;y|this>", "this (https://a.example?x&y)"),
    ],
)
def test_mentions_and_links_are_spelled_out(mrkdwn, text):
    assert as_text(mrkdwn, {"@U1": "A&amp;B", "#C1": "general"}) == text


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("<@U1> /new", "/new"),
        (" <@U1|bot>: hi", "hi"),
        ("<@U1>", None),
        ("hi <@U1>", None),
        ("<@U12> a", None),
    ],
)
def test_only_an_opening_mention_of_the_bot_is_dropped(written, kept):
    assert without_leading_mention(written, "U1") == (kept or written)


@pytest.mark.parametrize(
    ("command", "text", "meant"),
    [
        ("/clawd", "", "/help"),
        ("/clawd", " Think high", "/Think high"),
        ("/clawd", "/reset", "/reset"),
        ("/clawd", "what is new?", "what is new?"),
        ("/think", "high", "/think high"),
    ],
)
def test_a_slash_command_becomes_a_chat_command_or_a_question(command, text, meant):
    assert command_text(command, text, {"think", "new"}) == meant


@pytest.mark.parametrize(
    ("emoji", "name"),
    [("👀", "eyes"), ("🦞", "lobster"), ("❤️", "heart"), ("👍🏽", "+1::skin-tone-4"), (" :ours: ", "ours")],
)
def test_an_emoji_gets_slacks_name(emoji, name):
    assert reaction_name(emoji) == name
