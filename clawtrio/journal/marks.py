"""Small named values: each account's poll cursor, each job's progress, the stamp of each mirror we wrote."""

from sqlite3 import Connection

# When the journal was last restored from a backup, in milliseconds.
RESTORED_AT = "restored-at"
# Set once the household's records account for the state that an earlier program left.
PEOPLE_UPGRADED = "people/upgraded"


def cursor_name(channel: str, account_id: str) -> str:
    return f"cursor/{channel}/{account_id}"


def get(db: Connection, name: str) -> str | None:
    found = db.execute("SELECT value FROM marks WHERE name = ?", (name,)).fetchone()
    return found[0] if found else None


def put(db: Connection, name: str, value: str) -> None:
    db.execute("INSERT INTO marks VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2", (name, value))


def values_under(db: Connection, prefix: str) -> list[str]:
    return [value for (value,) in db.execute("SELECT value FROM marks WHERE name GLOB ?", (f"{prefix}*",))]


def delete_under(db: Connection, prefix: str) -> None:
    db.execute("DELETE FROM marks WHERE name GLOB ?", (f"{prefix}*",))
