"""Describes an index, checks it, and clears it of what has been deleted. Everything here blocks."""

import sqlite3
from collections.abc import Collection
from pathlib import Path

from clawtrio.config import Config, resolve_agent
from clawtrio.media.session_files import TEXT_SUFFIX
from clawtrio.people.folders import INBOUND, holder_attachments
from clawtrio.recall import indexer
from clawtrio.recall.corpus import CONVERSATIONS, DOCUMENTS, INDEX_FOLDER, INDEX_SUFFIX, Corpus, index_name
from clawtrio.recall.index import HAS_TRACES, SOURCE_SHIFT, delete_index, opened
from clawtrio.recall.results import IndexStatus


def index_files(config: Config) -> list[Path]:
    """Those of people and groups. The household's holds only the shared notes."""
    folders = ("agents/*", "agents/*/homes/*")
    return [
        file for each in folders for file in config.paths.state_dir.glob(f"{each}/{INDEX_FOLDER}/*.sqlite")
    ]


def describe(corpus: Corpus, model: str | None) -> tuple[IndexStatus, list[str]]:
    """Also gives the files that are left out."""
    plan, paths, passages, embedded, size = indexer.plan(corpus), [], 0, 0, 0
    if corpus.index.exists():
        with opened(corpus.index) as index:
            used = f"SELECT path FROM sources WHERE id IN (SELECT id >> {SOURCE_SHIFT} FROM passages)"
            paths = [path for (path,) in index.db.execute(used)]
            passages = index.one("SELECT count(*) FROM passages")
            embedded = index.one("SELECT count(*) FROM signs") if index.setting("model") == model else 0
        size = corpus.index.stat().st_size
    talk, documents = (
        0 if corpus.is_shared else sum(path.startswith(start) for path in paths)
        for start in (CONVERSATIONS, DOCUMENTS)
    )
    status = IndexStatus(
        file=str(corpus.index),
        is_shared=corpus.is_shared,
        notes=len(paths) - talk - documents,
        conversations=talk,
        documents=documents,
        passages=passages,
        embedded=embedded,
        waiting=len(plan.changes),
        bytes=size,
    )
    return status, plan.skipped


def is_sound(file: Path) -> bool:
    if not file.exists():
        return True
    try:
        with opened(file) as index:
            index.db.execute("INSERT INTO words (words) VALUES ('integrity-check')")
            return bool(index.db.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok")
    except (sqlite3.DatabaseError, ValueError):
        return False


def purge(config: Config, file: Path, homes: Collection[str]) -> None:
    """Delete the index if it is one of these homes', or else all that it has had of deleted files."""
    if file.name in map(index_name, homes) or not file.name.endswith(INDEX_SUFFIX):
        return delete_index(file)
    agent_id = file.relative_to(config.paths.state_dir).parts[1]
    present = {path.name for path in resolve_agent(config, agent_id).sessions_dir.glob("*.jsonl")}
    homes_inbound = (config.paths.state_dir / "agents" / agent_id).glob(f"homes/*/{INBOUND}")
    received = (holder_attachments(config, agent_id), *homes_inbound)
    paths = {CONVERSATIONS + name for name in present}
    paths.update(DOCUMENTS + path.name for folder in received for path in folder.glob(f"*{TEXT_SUFFIX}"))
    try:
        with opened(file) as index:
            index.remove_sources(
                row
                for row, path in index.db.execute("SELECT id, path FROM sources").fetchall()
                if path.startswith((CONVERSATIONS, DOCUMENTS)) and path not in paths
            )
            ignored = index.db.execute("SELECT path FROM ignored").fetchall()
            index.db.executemany(
                "DELETE FROM ignored WHERE path = ?", [r for r in ignored if r[0] not in present]
            )
            # A search may have removed them already, which leaves their words in the full-text table.
            if index.setting(HAS_TRACES):
                index.scrub()
    except (sqlite3.DatabaseError, ValueError, TypeError):
        delete_index(file)
