"""What the profile says where its word lists, or its tools, do not reach."""

import pytest
import trio

from clawtrio.agent.tokens import text_tokens
from clawtrio.small.chat import NO_TOOLS, NOT_DONE, READ_IN_PART
from tests.fakes.model import Reply
from tests.small.conftest import SMALL, choice, open_tools
from tests.support.waiting import eventually

CHAT = choice("chat")
TASK = {
    "schedule": {"at": "1m"},
    "sessionTarget": "isolated",
    "payload": {"kind": "agentTurn", "message": "Check the backup"},
    "delivery": {"mode": "announce", "channel": "telegram", "to": "1001"},
}


async def calls_counted(home):
    return await home.core.journal.run(lambda db: db.execute("SELECT count(*) FROM usage").fetchone()[0])


async def test_a_request_in_unknown_words_is_never_answered_as_if_done(home, say):
    async with home.running(agents=SMALL):
        for text, chosen in (
            ("Erinnere mich in 5 Minuten an den Ofen", choice("reminder_set", about="Ofen")),
            ("recuérdame mañana llamar al médico", choice("reminder_list")),
        ):
            assert (await say(text, chosen)).startswith(f"{NOT_DONE} I understand requests in English")
            assert len(open_tools(home.model.requests[-1])) == 11
        for text, chosen, answer in (
            ("Erinnere mich an den Ofen", CHAT, "Ich erinnere dich in 5 Minuten an den Ofen."),
            ("Kannst du mich erinnern?", CHAT, "Ja!"),
            ("herinner me aan de oven", CHAT, "De herinnering is ingesteld."),
            ("напомни мне позвонить", CHAT, "Хорошо, напомню."),
            ("jettison the plants thing", choice("reminder_cancel"), "They are history, as you wish."),
            ("the gate is 8812, stash it", choice("note_save"), "Safe with me, and you can relax."),
        ):
            assert await say(text, chosen, Reply(answer, deltas=5)) == f"{answer}\n\n{NOT_DONE}"
        assert await say("What is the capital of France?", "Paris.") == "Paris."
        assert len(home.model.requests[-1].messages) == 1, "it would repeat our words"
        fruits = choice("list_add", items=["figs"])
        assert await say("name three fruits", fruits, "These are figs.") == "These are figs."
        assert await say("I had a long day", CHAT, "That sounds tiring.") == "That sounds tiring."
        assert await home.automation.cron.jobs() == []

        await say("add eggs to the shopping list", choice("list_add", items=["eggs"]))
        assert await say("Was fehlt uns noch?", choice("list_show")) == "The shopping list:\n- eggs"


async def test_a_fact_is_found_with_no_word_in_common_and_is_quoted(home, say):
    async with home.running(agents=SMALL):
        await say("remember that I have a blue Skoda")
        await say("remember that we moved to Leeds")
        assert (home.model.requests, await calls_counted(home)) == ([], 0)
        reply = await say("what car do I drive?", "The user drives a red Skoda.")
        assert reply == "From my notes:\n- I have a blue Skoda"
        assert await calls_counted(home) == 1
        assert "Leeds" in await say("where can't I be found?", "Outside Leeds.")
        for question in ("what is my blood type?", "do I have any allergies?"):
            assert await say(question, "The user's is O.") == (
                "I found no note of that. My newest notes:\n- we moved to Leeds\n- I have a blue Skoda"
            )
        assert await say("what do I need for pancakes?", "You need flour.") == "You need flour."


@pytest.mark.parametrize("decision", ["allow-once", "deny"])
async def test_a_change_waits_for_its_approval(home, decision):
    async with home.running(agents=SMALL, tools={"requireApproval": ["cron"]}):
        home.model.script(choice("reminder_set", about="eat"))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(home.write, 1001, "remind me at 6pm to eat")
            await eventually(home.core.tool_services.approvals.pending)
            (approval,) = home.core.tool_services.approvals.pending()
            assert '"eat"' in approval.request.command and await home.automation.cron.jobs() == []
            home.core.tool_services.approvals.resolve(approval.id, decision, "owner")
        is_allowed, reply = decision != "deny", (await home.sent(1001))[-1]
        assert len(await home.automation.cron.jobs()) == is_allowed
        assert (
            reply.startswith("Reminder set")
            if is_allowed
            else reply == "I could not do that. The owner denied the call."
        )


async def test_a_heartbeat_and_a_task_say_that_they_had_no_tools(home, say):
    home.checks("- Check that the backup ran")
    async with home.running(agents=SMALL):
        await say("hello", "Hello.")
        for _ in range(3):
            await home.pass_time(1801)
        assert [(beat.status, beat.reason) for beat in home.seen("heartbeat")][:2] == [
            ("skipped", "small-model")
        ] * 2
        _, notice = await home.sent(1001)
        assert "heartbeat.model" in notice and len(home.model.requests) == 1

        home.model.script("The backup went well. I have sent the report.")
        await home.automation.cron.add(TASK)
        await home.pass_time(120)
        assert (await home.sent(1001))[2:] == [f"The backup went well.\n\n{NO_TOOLS}"]


@pytest.mark.parametrize("window", [2048, 4096])
async def test_no_request_overflows_the_window(home, say, window):
    (home.path / "clawd").mkdir()
    (home.path / "clawd/MEMORY.md").write_text("".join(f"- 事实{n} {'很长的' * 20}\n" for n in range(300)))
    (home.path / "clawd/SOUL.md").write_text("Be kind and be brief. " * 800)
    provider = {**home.model.provider(), "models": [{"id": "small", "contextWindow": window}]}
    home.model.respond = lambda asked: "It is a long story. " * 70
    async with home.running(agents=SMALL, models={"providers": {"fake": provider}}):
        for text in ["and so, " * 5000, *["I told you a story. " * 90] * 4, "where is my hat?", "長" * 200]:
            await say(text)
    for asked in home.model.requests:
        answer = asked.body.get("max_tokens") or asked.body["max_completion_tokens"]
        assert text_tokens(asked.all_text) + answer < window


async def test_an_answer_from_a_part_of_what_was_sent_says_so(home, say):
    letter = "When is the trip?\n<file-1a>\n(text document)\nThe trip is on Monday.\n</file-1a>"
    async with home.running(agents={"defaults": SMALL["defaults"] | {"contextTokens": 4096}}):
        assert await say(letter, "It is on Monday.") == "It is on Monday."
        cut = f"{letter}\n[There is more. Continue with read, page=1 offset=2.]"
        assert await say(cut, "It is on Monday.") == f"It is on Monday.\n\n{READ_IN_PART}"
        assert await say("Who wrote Faust?", "It was Goethe.") == "It was Goethe."
        assert READ_IN_PART not in home.model.requests[-1].all_text
        assert (await say("and so it went, " * 2000, "That is a long story.")).endswith(READ_IN_PART)
