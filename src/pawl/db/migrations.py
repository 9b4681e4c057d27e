"""The schema, as a list that only grows. A store's format version is how many it has applied."""

MIGRATIONS = [
    """
    CREATE TABLE runs (
        tenant      TEXT NOT NULL,
        id          TEXT NOT NULL,
        project     TEXT NOT NULL,
        instruction TEXT NOT NULL,
        started_at  REAL NOT NULL,
        active_at   REAL NOT NULL,
        status      TEXT,
        PRIMARY KEY (tenant, id)
    );
    CREATE INDEX runs_by_activity ON runs (tenant, active_at);
    CREATE TABLE run_events (
        tenant TEXT    NOT NULL,
        run_id TEXT    NOT NULL,
        seq    INTEGER NOT NULL,
        type   TEXT    NOT NULL,
        data   TEXT    NOT NULL,
        PRIMARY KEY (tenant, run_id, seq)
    );
    """,
]
