"""The table at the top of `transaction.py` is the whole truth about a message's states."""

import ast
import re
from pathlib import Path

import clawtrio
from clawtrio.runtime.queue import transaction

PACKAGE = Path(clawtrio.__file__).parent
TABLES = ("inbox", "outbox", "transcriptions", "parked", "erasure")


def calls(node):
    return {ast.unparse(each) for each in ast.walk(node) if isinstance(each, ast.Attribute)}


def functions(path):
    return [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.FunctionDef)]


def writers():
    """The journal's functions that change a message or a reply, as `module.function`."""
    found = set()
    for table in TABLES:
        for function in functions(PACKAGE / "journal" / f"{table}.py"):
            if re.search("INSERT|UPDATE|DELETE", ast.unparse(function)) or calls(function) & found:
                found.add(f"{table}.{function.name}")
    return found


def test_only_a_transaction_changes_a_message():
    known = writers()
    assert {"inbox.add", "outbox.remove", "parked.retry"} <= known
    files = {
        str(path.relative_to(PACKAGE))
        for path in PACKAGE.rglob("*.py")
        if path.parent.name != "journal" and calls(ast.parse(path.read_text())) & known
    }
    # With no gateway running, `clawtrio queue` retries and drops by itself.
    assert files == {"runtime/queue/transaction.py", "cli/queue.py"}


def test_the_table_names_every_transition():
    known = writers()
    methods = functions(Path(transaction.__file__))
    named = set(re.findall(r"`(\w+)`", transaction.__doc__))
    assert {method.name for method in methods if calls(method) & known} - named == set()
