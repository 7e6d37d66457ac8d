"""Real turns, which write the transcripts that later ones search."""

import json
import os
from pathlib import Path

import pytest
import trio

from clawtrio.app import make_removal
from clawtrio.journal import inbox, usage
from clawtrio.media.session_files import text_path
from clawtrio.people.holders import record_holder
from clawtrio.recall.ended import describe
from clawtrio.removal.files import session_prefix
from clawtrio.runtime.searcher import searcher_for
from tests.automation.conftest import home  # noqa: F401
from tests.fakes.embeddings import FakeEmbeddings
from tests.fakes.model import Call, Reply
from tests.providers.servers import installed
from tests.recall.kit import exchange, transcript
from tests.runtime.house import GROUP, ServedHouse
from tests.support.waiting import eventually
from tests.tools.mounted import save

NOTES = ("The girl is allergic to peanuts.", "The bicycle is in the shed.", "The rent is due on the first.")


class Searching(ServedHouse):
    async def search(self, chat, query, sender=None):
        self.model.script(Reply(calls=[Call("memory_search", {"query": query})]), "Done.")
        await self.post(chat, "look it up", sender)
        await self.settle()
        return json.loads(self.model.requests[-1].messages[-1].text)

    async def finds(self, chat, query, sender=None):
        return " ".join(each["snippet"] for each in (await self.search(chat, query, sender))["results"])

    @property
    def indexes(self):
        return {file: file.read_bytes() for file in self.home.path.rglob("memory-index/*")}

    @property
    def owner(self):
        return searcher_for(self.home.core.snapshots.current, self.home.core.queue, None, None)

    def write_notes(self):
        for number, text in enumerate(NOTES):
            os.utime(save(self.home.path / f"clawd/memory/{number}.md", text), (1, 1))


@pytest.fixture
def house(home):  # noqa: F811
    return Searching(home)


@pytest.mark.parametrize("scope", [{}, {"dmScope": "main"}])
async def test_each_finds_their_own_words_after_a_reset_and_a_new_holder(house, scope):
    async with house.running(session=scope):
        said = {1001: "apricot", 1002: "bramble", GROUP: "coconut"}
        for chat, word in said.items():
            await house.post(chat, f"fruit {word}", 1001 if chat < 0 else None)
            await house.settle()
        await house.write(1001, "/new")
        assert house.indexes == {}
        for _ in range(2):
            for chat, word in said.items():
                found = await house.finds(chat, "fruit", 1001 if chat < 0 else None)
                assert [each for each in said.values() if each in found] == [word]
            record_holder(house.home.core.snapshots.current.config, ["main"], "telegram:1002")
        before = house.indexes
        await house.write(1002, "fruit damson")
        assert house.indexes == before
        assert "damson" in await house.finds(1002, "damson")


async def test_a_deleted_session_leaves_no_byte_in_an_index_that_stays(house):
    async with house.running(session={"dmScope": "per-channel-peer"}):
        house.write_notes()
        await house.write(1001, "zqxjkvbw")
        given = house.owner.seat.attachments / f"{session_prefix('agent:main:telegram:dm:1001')}a.txt"
        save(given, ""), save(text_path(given), "# a.txt\nzqxjkvbw")
        assert (await house.finds(1001, "zqxjkvbw")).count("zqxjkvbw") > 2
        await make_removal(house.home.core, house.home.automation.cron, None).delete_session(
            "agent:main:telegram:dm:1001"
        )
        (content,) = house.indexes.values()
        assert (b"xjkvbw" in content, b"peanuts" in content) == (False, True)


async def test_a_message_waits_while_a_conversation_of_its_session_is_deleted(house, monkeypatch):
    async with house.running():
        await house.write(1001, "zqxjkvbw")
        await house.write(1001, "/new")
        core, asked = house.home.core, len(house.model.requests)
        (path,) = (each for each in house.home.path.rglob("sessions/*.jsonl") if "zqxj" in each.read_text())
        removal = make_removal(core, house.home.automation.cron, None)
        erase = removal._erase

        async def write_and_erase(*arguments):
            await house.post(1001, "meanwhile")
            while not await core.queue.read(inbox.pinned, "agent:main:main"):
                await trio.sleep(0.01)
            deleted = await erase(*arguments)
            assert not core.lanes.of("agent:main:main").running and len(house.model.requests) == asked
            return deleted

        monkeypatch.setattr(removal, "_erase", write_and_erase)
        await removal.delete_conversation(describe(path))
        await house.settle()
        assert "meanwhile" in house.model.requests[-1].user_text and not path.exists()


def remote(server, **more):
    settings = {"provider": "openai", "remote": {"baseUrl": f"{server.url}/v1", "apiKey": server.key}}
    return {"defaults": {"memorySearch": settings, **more}}


@pytest.mark.limit("Web and memory: A query's embedding")
async def test_a_providers_embeddings_are_used_counted_and_done_without(house, caplog):
    with FakeEmbeddings() as server:
        async with house.running(agents=remote(server)):
            recall = house.home.core.memory.recall
            house.write_notes()
            await recall.catch_up(house.owner)
            assert (await house.finds(1001, "what can she not eat")).startswith(NOTES[0])
            spent = await house.home.core.queue.read(usage.since, "")
            assert any(each.model == "embedding/openai/text-embedding-3-small" and each.usd for each in spent)

            save(house.home.path / "clawd/memory/0.md", f"{NOTES[0]}\n# More\nAnd to nothing else.")
            await recall.catch_up(house.owner)
            assert sum(NOTES[0] in text for text in server.texts) == 1

            server.is_refusing = True
            found = await house.search(1001, "bicycle")
            assert (found["results"][0]["snippet"], "Only keywords" in found["skipped"][0]) == (
                NOTES[1],
                True,
            )
            why, _ = (await recall.status(house.owner)).skipped
            assert "401" in why
            assert server.key not in why + caplog.text

            server.is_refusing = False
            await house.wait(60)
            assert (await house.finds(1001, "landlord")).startswith(NOTES[2])
            await recall.catch_up(house.owner)

            server.answering.clear()
            count, answers = len(server.requests), []

            async def search():
                answers.append(await recall.search(house.owner, "bicycle"))

            async with trio.open_nursery() as nursery:
                nursery.start_soon(search)
                await eventually(lambda: len(server.requests) > count)
                house.home.skipped += 10
            server.answering.set()
            assert (answers[0].results[0].snippet, len(answers[0].skipped)) == (NOTES[1], 1)


async def test_a_provider_gets_conversations_and_documents_only_by_name(house):
    words = {"memory": "peanuts", "sessions": "apricot", "documents": "bramble"}
    transcript(house.home.path, "a", "main", exchange("apricot"))
    with FakeEmbeddings() as server:
        for sources in (None, ["memory", "documents"], list(words)):
            agents = remote(server)
            agents["defaults"]["memorySearch"] |= {"sources": sources} if sources else {}
            async with house.running(agents=agents):
                house.write_notes()
                save(text_path(save(house.owner.seat.attachments / "01-a.txt", "")), "bramble")
                recall = house.home.core.memory.recall
                await recall.catch_up(house.owner)
                sent = {name for name, word in words.items() if word in " ".join(server.texts)}
                assert sent == set(sources or ["memory"])
                if not sources:
                    assert "only notes" in (await recall.status(house.owner)).skipped[0]
                    assert "user: apricot" in (await recall.search(house.owner, "noted")).results[0].snippet


async def test_no_text_is_sent_without_a_provider_or_past_a_cap(house):
    with FakeEmbeddings() as server:
        unnamed = remote(server)
        del unnamed["defaults"]["memorySearch"]["provider"]
        for agents in (unnamed, remote(server, budget={"dailyTokens": 0})):
            async with house.running(agents=agents):
                house.write_notes()
                await house.home.core.memory.recall.catch_up(house.owner)
                found = await house.home.core.memory.recall.search(house.owner, "bicycle")
                assert (found.results[0].snippet, server.requests) == (NOTES[1], [])


async def test_a_reload_ends_the_sending_of_text(house):
    with FakeEmbeddings() as server:
        async with house.running(agents=remote(server)):
            core = house.home.core
            save(house.home.path / "clawd/MEMORY.md", "".join(f"# {n}\nA fact.\n" for n in range(100)))
            server.answering.clear()
            await core.memory.recall.catch_up(house.owner, embeddings=False)
            await eventually(lambda: server.requests)
            tasks = [kept.task for kept in core.memory.recall._kept.values() if kept.task]
            await core.reconfigure(
                house.home._loaded({"agents": {"defaults": {"memorySearch": {"provider": "none"}}}})
            )
            assert [task.ended.is_set() for task in tasks] == [True]
            server.answering.set()
            assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"provider": "local", "local": {"modelPath": "/missing/model.gguf"}}, "local.modelPath"),
        ({"provider": "unheard"}, "models.providers.unheard"),
    ],
)
async def test_a_model_that_is_missing_is_named_and_keywords_work(house, settings, fix):
    async with house.running(agents={"defaults": {"memorySearch": settings}}):
        house.write_notes()
        await house.home.core.memory.recall.catch_up(house.owner)
        assert await house.finds(1001, "bicycle") == NOTES[1]
        assert fix in (await house.home.core.memory.recall.status(house.owner)).skipped[0]


@pytest.mark.heavy
async def test_the_real_model_finds_by_meaning_across_languages_and_ends_when_idle(house, monkeypatch):
    monkeypatch.setattr("clawtrio.recall.service.EMBEDDING_SECONDS", 100)
    settings = {"provider": "local", "local": {"modelPath": str(installed("TEST_EMBEDDING_MODEL"))}}
    async with house.running(agents={"defaults": {"memorySearch": settings}}):
        house.write_notes()
        recall = house.home.core.memory.recall
        await recall.catch_up(house.owner)
        queries = ("what can she not eat", "Wo steht das Fahrrad?", "什么时候交房租")
        for query, note in zip(queries, NOTES, strict=True):
            assert (await recall.search(house.owner, query)).results[0].snippet == note
        child = Path(f"/proc/{recall._child._child[0].pid}")
        assert child.exists()
        house.home.skipped += 120
        await eventually(lambda: not child.exists())
