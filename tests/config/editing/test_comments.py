import pytest

from clawtrio.config.editing.comments import hide_in_comments, restore_in_comments

KNOWN = "correct horse"


@pytest.mark.parametrize(
    ("comment", "secret"),
    [
        ('// botToken: "111:canary",', "canary"),
        ("/* 'apiKey' : 'canary',\n model: 'x' */", "canary"),
        ("// export GROQ_KEY=canary\r", "canary"),
        ("// password: canary bird", "bird"),
        ('// Authorization: "Bearer canary"', "canary"),
        ("// was sk-ant-api03-Canary-0a_b9", "Canary"),
        ("// 0123456789abcdef0123456789abcdef", "abcdef"),
        ("// ws://me:canary@box:9222 or http://box/?k=canary", "canary"),
        (f"// it is {KNOWN}", "horse"),
    ],
)
def test_a_secret_in_a_comment_is_hidden_and_comes_back(comment, secret):
    text = f"{{ {comment}\n a: 1 }}"
    shown, hidden = hide_in_comments(text, [KNOWN])
    assert secret not in shown and shown.endswith("a: 1 }")
    assert restore_in_comments(shown.replace("a: 1", "a: 2"), hidden) == text.replace("a: 1", "a: 2")


def test_ordinary_comments_and_strings_stay():
    text = """{
      // model: "anthropic/claude-sonnet-5-5-20260101", see https://example.org/docs
      // allowFrom: [900000000000000123456], maxTokens: 100; the token is in .env
      note: "// token: not a comment",
    }"""
    assert hide_in_comments(text, ["token"]) == (text, [])


def test_a_mark_moved_into_a_value_gives_nothing_away():
    shown, hidden = hide_in_comments("{\n// token: 'canary'\n}", [])
    assert "canary" not in restore_in_comments(shown.replace("// token", "name"), hidden)
