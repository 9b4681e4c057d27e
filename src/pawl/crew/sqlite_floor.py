"""A crew's durable record needs more of Python's own SQLite than some builds have."""

import sqlite3

#: DBOS uses RETURNING. The store is not affected, since apsw brings its own SQLite.
_OLDEST = (3, 35)


def lack_of_sqlite() -> str | None:
    """Why no crew can run here, if none can."""
    if sqlite3.sqlite_version_info >= _OLDEST:
        return None
    needed, found = (".".join(map(str, one)) for one in (_OLDEST, sqlite3.sqlite_version_info))
    return (
        f"Crews need SQLite {needed} or later, and this Python has {found}. "
        "Install pawl on a newer build of Python, such as one from `uv python install`."
    )
