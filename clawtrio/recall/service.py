"""Searching and reading for one seat. The tools, the API and `clawtrio memory` all come here.

Nothing is indexed until someone searches. A search then indexes the newest changes, and leaves any others
to a background task, for which it waits a moment at most.
"""

import logging
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar
from weakref import WeakValueDictionary

import msgspec
import trio
from trio.to_thread import run_sync

from clawtrio.clock import now_ms
from clawtrio.config import Config
from clawtrio.errors import UserError
from clawtrio.heap import give_back_memory
from clawtrio.media.documents import save_text
from clawtrio.media.session_files import text_path
from clawtrio.net.http import HttpClient
from clawtrio.ports import ModelError
from clawtrio.recall import indexer, upkeep, vectors
from clawtrio.recall.corpus import CONVERSATIONS, DOCUMENTS, SOURCES, Corpus, Searcher, corpora
from clawtrio.recall.index import delete_index, is_damage, opened
from clawtrio.recall.periods import given_period, named_period
from clawtrio.recall.ranking import Query, Searched, rank
from clawtrio.recall.reading import read_lines
from clawtrio.recall.results import Found, Result, Status
from clawtrio.recall.terms import terms_of
from clawtrio.tools.memory import is_enabled

if TYPE_CHECKING:
    from clawtrio.children.process import IdleChild
    from clawtrio.recall.embedder import Embedder

log = logging.getLogger(__name__)

T = TypeVar("T")

DEFAULT_RESULTS = 6
MAX_RESULTS = 50
MAX_FOUND = 150
MAX_QUERY_CHARACTERS = 1000
MAX_THREADS = 2
# How long a search waits for a backlog before it answers from what is indexed.
INDEXING_SECONDS = 2
# How long it waits for the query's embedding, and how long it does without after a failure.
EMBEDDING_SECONDS = 10
RETRY_SECONDS = 60
CHILD_IDLE_SECONDS = 120
# A search waits for the embeddings of this many new passages, and for no more.
_FEW_PASSAGES = 8
_PASSAGES_A_COMMIT = 32
# SQLite has no checksums, so a garbled row can also come back as a value of the wrong kind.
_OF_DAMAGE = (sqlite3.DatabaseError, ValueError, TypeError, KeyError, OverflowError, MemoryError)


class _Damaged(Exception):
    """An index was damaged, and has been deleted."""


class _Unwritable(UserError):
    def __init__(self, cause: object) -> None:
        super().__init__(f"The memory index cannot be written ({cause}). Check the disk.")


class _Task(msgspec.Struct, frozen=True):
    """The background work on one index."""

    scope: trio.CancelScope = msgspec.field(default_factory=trio.CancelScope)
    # Set when only embeddings are left to do.
    indexed: trio.Event = msgspec.field(default_factory=trio.Event)
    ended: trio.Event = msgspec.field(default_factory=trio.Event)


class _Kept:
    """One index that is in use, and what it waits for."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.lock = trio.Lock()
        self.finishing = trio.Lock()
        self.plan = indexer.Plan()
        self.task: _Task | None = None

    @property
    def is_behind(self) -> bool:
        return (bool(self.plan.changes) or self.plan.has_unread) and not self.plan.fault


class Recall:
    def __init__(self, nursery: trio.Nursery | None = None, http: HttpClient | None = None) -> None:
        """Without a nursery for the background, each search indexes everything, and uses no embeddings."""
        self._nursery, self._http = nursery, http
        self._kept: WeakValueDictionary[Path, _Kept] = WeakValueDictionary()
        self._threads = trio.CapacityLimiter(MAX_THREADS)
        # One backlog advances at a time, so that a thread is always free for a search.
        self._backlog = trio.Lock()
        self._child: IdleChild | None = None
        # By the model's identity: why it last failed, and when to try it again.
        self._outages: dict[str, tuple[str, float]] = {}

    async def search(
        self,
        searcher: Searcher,
        text: str,
        limit: int | None = None,
        since: str | None = None,
        until: str | None = None,
    ) -> Found:
        """`since` and `until` are the first day and the last. Raises UserError."""
        period, words = given_period(since, until), text
        if len(text.strip()) > MAX_QUERY_CHARACTERS or not (text.strip() or period):
            raise UserError(f"Give a query of 1 to {MAX_QUERY_CHARACTERS:,} characters.")
        if not period:
            period, words = named_period(text, datetime.fromtimestamp(now_ms() / 1000, searcher.zone).date())
        limit = min(max(limit or searcher.settings.query.max_results or DEFAULT_RESULTS, 1), MAX_RESULTS)
        terms, embedder = terms_of(words, may_be_empty=bool(period)), self._embedder(searcher)
        embedding, skipped = await self._embed_query(embedder, text) if embedder and terms else (None, [])
        return await self._search(
            searcher, Query(terms, period, searcher.zone, limit, embedding), embedder, skipped
        )

    async def find(self, searcher: Searcher, text: str, source: Literal["memory", "sessions"]) -> Found:
        """For a search box: by keywords alone, in notes or in conversations, with no dates read from it."""
        if not is_enabled(searcher.config, searcher.agent_id):
            return Found([], skipped=[f"{SOURCES[source]} are not searched: memorySearch.enabled is false."])
        query = Query(terms_of(text[:MAX_QUERY_CHARACTERS]), None, searcher.zone, MAX_FOUND, source=source)
        found = await self._search(searcher, query, None, []) if query.terms else Found([])
        skipped = [each for each in found.skipped if each not in searcher.unsearched]
        skipped += [each for each in searcher.unsearched if each.startswith(SOURCES[source])]
        if len(found.results) == MAX_FOUND:
            skipped.append("These words are common, so only the best matches are shown. Add another word.")
        return Found(found.results, skipped=skipped)

    async def _search(
        self, searcher: Searcher, query: Query, embedder: "Embedder | None", skipped: list[str]
    ) -> Found:
        period, embedding = query.period, query.embedding
        for _ in range(4):  # Each of up to three indexes may be damaged.
            with suppress(_Damaged):
                own = corpora(searcher)
                kept = await self._update(own, embedder, has_embedding=bool(embedding))
                async with self._locked(kept):
                    results, is_narrowed = await self._run(
                        kept, _rank, own, kept, searcher.session_key, query
                    )
                if faults := [each.plan.fault for each in kept if each.plan.fault]:
                    skipped.append(f"The latest changes were not searched. {faults[0]}")
                elif any(each.is_behind for each in kept):
                    skipped.append("Older files are still being indexed. Search again soon.")
                if period and period.force == "named" and not is_narrowed:
                    skipped.append(f"Nothing matches in {period}, so all days were searched.")
                skipped += [reason for each in kept for reason in each.plan.skipped]
                skipped += [] if results else searcher.unsearched
                return Found(results, str(period) if is_narrowed else None, skipped[:10])
        raise UserError("The index is damaged again each time. Check the disk, and that SQLite has FTS5.")

    async def read(self, searcher: Searcher, path: str, first: int | None, count: int | None) -> str:
        """Lines of whatever a search can give. Raises UserError or OSError."""
        return await run_sync(read_lines, searcher, path, first, count, limiter=self._threads)

    async def status(self, searcher: Searcher) -> Status:
        embedder, indexes, skipped = self._embedder(searcher), [], searcher.unsearched
        for kept in map(self._keep, corpora(searcher)):
            async with kept.lock:
                describe = partial(upkeep.describe, kept.corpus, embedder.identity if embedder else None)
                try:
                    status, left_out = await self._run([kept], describe)
                except _Damaged:
                    status, left_out = await run_sync(describe)
            indexes.append(status)
            skipped += left_out
        if embedder and (outage := self._outages.get(embedder.identity)):
            skipped.insert(0, f"Embeddings: {outage[0]}")
        if embedder and (kept_back := sorted(searcher.sources.difference(embedder.sources))):
            names = " and ".join([f'"{each}"' for each in kept_back])
            skipped.append(
                f"The provider gets only notes. To send it more, list {names} in memorySearch.sources."
            )
        model = embedder.name if embedder else None
        return Status(home=searcher.seat.home, model=model, indexes=indexes, skipped=skipped[:50])

    async def reindex(self, searcher: Searcher) -> None:
        """Delete the seat's indexes, and begin to make them again."""
        kept = list(map(self._keep, corpora(searcher)))
        await self.stop(kept)
        for each in kept:
            async with each.lock:
                await self._run([], delete_index, each.corpus.index)
        self._outages.clear()
        await self.catch_up(searcher, embeddings=False)

    async def catch_up(self, searcher: Searcher, *, embeddings: bool = True) -> None:
        """Return once the seat's files are indexed. Without `embeddings`, those follow later."""
        with suppress(_Damaged):
            for kept in await self._update(corpora(searcher), self._embedder(searcher), has_embedding=False):
                await self._finish(kept)
                if kept.plan.fault:
                    raise UserError(kept.plan.fault)
                if embeddings and kept.task:
                    await kept.task.ended.wait()

    async def stop(self, only: Collection[_Kept] | None = None) -> None:
        """End the background work, so that it writes nothing more. The next search starts it again."""
        for kept in list(self._kept.values()) if only is None else only:
            if task := kept.task:
                task.scope.cancel()
                await task.ended.wait()

    async def purge(self, config: Config, homes: Collection[str]) -> None:
        """Leave no byte of these homes' indexes, or of a deleted transcript or document in any other."""
        await self.stop()
        for file in await run_sync(upkeep.index_files, config):
            kept = self._keep(Corpus(file, ()))
            async with kept.lock:
                await run_sync(upkeep.purge, config, file, homes)

    # Indexing

    def _keep(self, corpus: Corpus) -> _Kept:
        return self._kept.setdefault(corpus.index, _Kept(corpus))

    async def _update(
        self, own: list[Corpus], embedder: "Embedder | None", *, has_embedding: bool
    ) -> list[_Kept]:
        deadline, found = trio.current_time() + INDEXING_SECONDS, []
        for corpus in own:
            found.append(kept := self._keep(corpus))
            async with kept.lock:
                kept.corpus = corpus
                kept.plan = await self._run([kept], indexer.plan, corpus)
            # Each index gets one step, however late, so that its newest changes are always found.
            await self._step(kept, indexer.FIRST_STEP_BYTES)
        awaited = []
        for kept in found:
            if not self._nursery:
                await self._finish(kept)
            if kept.is_behind and kept.task and kept.task.indexed.is_set():
                await self.stop([kept])  # Embeddings may take hours, and keywords come first.
            behind = 0
            if embedder and not kept.plan.fault and await trio.Path(kept.corpus.index).exists():
                model = (embedder.identity, embedder.sources)
                behind = await self._in_index(kept, vectors.use_model, *model, _FEW_PASSAGES + 1)
            usable = embedder if embedder and not self._outage(embedder) else None
            if self._nursery and not kept.task and (kept.is_behind or (usable and behind)):
                kept.task = _Task()
                self._nursery.start_soon(self._in_background, kept, kept.task, usable)
            if kept.task and kept.is_behind:
                awaited.append(kept.task.indexed)
            elif kept.task and has_embedding and behind <= _FEW_PASSAGES:
                awaited.append(kept.task.ended)
        with trio.move_on_at(deadline):
            for event in awaited:
                await event.wait()
        return found

    async def _step(self, kept: _Kept, budget: int) -> None:
        async with kept.lock:
            if kept.plan.changes:
                try:
                    await self._run([kept], indexer.step, kept.corpus, kept.plan, budget)
                except _Unwritable as error:
                    kept.plan.fault = str(error)

    async def _finish(self, kept: _Kept) -> None:
        async with kept.finishing:
            while kept.is_behind:
                if not kept.plan.changes:
                    await self._read_documents(kept)
                    continue
                async with self._backlog:
                    await self._step(kept, indexer.STEP_BYTES)

    async def _read_documents(self, kept: _Kept) -> None:
        names = await self._in_index(kept, indexer.unread_files)
        for name in names:
            if file := await run_sync(kept.corpus.without_text, name):
                with suppress(OSError):
                    await save_text(file, name.partition("-")[2] or name)
                    # Results date a document by its text's file, and housekeeping ages it by that.
                    await run_sync(os.utime, text_path(file), ((await trio.Path(file).stat()).st_mtime,) * 2)
        await self._in_index(kept, indexer.mark_read, names)
        async with kept.lock:
            kept.plan = await self._run([kept], indexer.plan, kept.corpus)

    async def _in_background(self, kept: _Kept, task: _Task, embedder: "Embedder | None") -> None:
        try:
            with task.scope:
                await self._finish(kept)
                task.indexed.set()
                await run_sync(give_back_memory)
                if embedder:
                    await self._embed_passages(kept, embedder)
        except _Damaged:
            pass
        except Exception as error:
            # The next search meets the same fault, and reports it. The gateway must not end for it.
            log.warning(
                "Indexing %s stopped: %s", kept.corpus.index, error, exc_info=not isinstance(error, UserError)
            )
        finally:
            kept.task = None
            task.indexed.set()
            task.ended.set()

    async def _run(self, kept: list[_Kept], function: Callable[..., T], *arguments: object) -> T:
        """Call a function that uses these indexes, whose locks the caller holds."""
        try:
            return await run_sync(function, *arguments, limiter=self._threads)
        except _OF_DAMAGE as error:
            if isinstance(error, sqlite3.DatabaseError) and not is_damage(error):
                raise _Unwritable(error) from None
            suspects = [
                each for each in kept if kept[1:] and not await run_sync(upkeep.is_sound, each.corpus.index)
            ]
            for each in suspects or kept:
                log.warning("The memory index %s is made again: %s", each.corpus.index, error)
                each.plan = indexer.Plan()
                await self._run([], delete_index, each.corpus.index)
            raise _Damaged from None
        except OSError as error:
            raise _Unwritable(error.strerror) from None

    async def _in_index(self, kept: _Kept, function: Callable[..., T], *arguments: object) -> T:
        def call() -> T:
            with opened(kept.corpus.index) as index:
                return function(index, *arguments)

        async with kept.lock:
            return await self._run([kept], call)

    @asynccontextmanager
    async def _locked(self, kept: list[_Kept]) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for each in sorted(kept, key=lambda each: each.corpus.index):
                await stack.enter_async_context(each.lock)
            yield

    # Embeddings

    def _embedder(self, searcher: Searcher) -> "Embedder | None":
        if not (searcher.settings.provider and self._nursery and self._http):
            return None
        from clawtrio.children.process import IdleChild
        from clawtrio.recall.embedder import embedder_for

        if not self._child:
            self._child = IdleChild(CHILD_IDLE_SECONDS)
            self._nursery.start_soon(self._child.run)
        return embedder_for(searcher, self._child, self._http)

    def _outage(self, embedder: "Embedder") -> str | None:
        why, retry_at = self._outages.get(embedder.identity, (None, 0))
        return why if trio.current_time() < retry_at else None

    def _failed(self, embedder: "Embedder", error: Exception) -> None:
        """A cap that is spent is one payer's, and a download under way is no fault."""
        from clawtrio.budget.rules import BudgetSpent
        from clawtrio.recall.embedder import NotReady

        if not isinstance(error, BudgetSpent | NotReady):
            log.warning("Memory is searched by keywords alone: %s", error)
            self._outages[embedder.identity] = (str(error), trio.current_time() + RETRY_SECONDS)

    async def _embed_query(self, embedder: "Embedder", text: str) -> tuple[list[float] | None, list[str]]:
        """The embedding, or else a sentence on why there is none."""
        assert self._nursery
        found: list[list[float]] = []
        done = trio.Event()

        async def embed() -> None:
            # In a task of its own, so that a model which is slow to load is ready for the next search.
            try:
                found.extend(await embedder.embed([text]))
                self._outages.pop(embedder.identity, None)
            except Exception as error:  # The gateway must not end for it.
                self._failed(embedder, error)
            finally:
                done.set()

        if not self._outage(embedder):
            self._nursery.start_soon(embed)
            with trio.move_on_after(EMBEDDING_SECONDS):
                await done.wait()
            if not done.is_set():
                self._failed(embedder, UserError(f"{embedder.name} took more than {EMBEDDING_SECONDS} s."))
        # The cause may name the owner's servers and settings, so it is for `clawtrio memory status`.
        return (
            (found[0], [])
            if found
            else (None, ["Only keywords were matched: embeddings are not available now."])
        )

    async def _embed_passages(self, kept: _Kept, embedder: "Embedder") -> None:
        try:
            await embedder.prepare()
            model = (embedder.identity, embedder.sources)
            while texts := await self._in_index(kept, vectors.missing, *model, _PASSAGES_A_COMMIT):
                rows, found = list(texts), dict[int, list[float]]()
                for start in range(0, len(rows), embedder.batch_size):
                    batch = rows[start : start + embedder.batch_size]
                    found |= dict(
                        zip(batch, await embedder.embed([texts[row] for row in batch]), strict=True)
                    )
                await self._in_index(kept, vectors.store, embedder.identity, texts, found)
        except (UserError, ModelError) as error:
            self._failed(embedder, error)


def _rank(own: list[Corpus], kept: list[_Kept], session_key: str, query: Query) -> tuple[list[Result], bool]:
    with ExitStack() as stack:
        searched = []
        for corpus, each in zip(own, kept, strict=True):
            if not corpus.index.exists():
                continue
            index = stack.enter_context(opened(corpus.index))
            left_out = {change.outdated for change in each.plan.changes if change.outdated}
            if query.source:
                sources = index.db.execute("SELECT id, path FROM sources")
                left_out.update(row for row, path in sources if _source_of(corpus, path) != query.source)
            searched.append(Searched(index, corpus.prefix, left_out, indexer.unanswered(index, session_key)))
        return rank(searched, query)


def _source_of(corpus: Corpus, path: str) -> str:
    if corpus.is_shared or not path.startswith((CONVERSATIONS, DOCUMENTS)):
        return "memory"
    return "sessions" if path.startswith(CONVERSATIONS) else "documents"
