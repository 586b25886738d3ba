"""The database: connecting to it, its migrations, and teams with their tokens."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from dynctx.errors import DynctxError

Connection = psycopg.Connection[tuple[Any, ...]]

# Each runs once, in order. One that has been released is never changed.
_MIGRATIONS = (
    """
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE teams (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text NOT NULL UNIQUE);
    CREATE TABLE tokens (
        hash bytea PRIMARY KEY,
        team int NOT NULL REFERENCES teams ON DELETE CASCADE,
        minute bigint NOT NULL DEFAULT 0,
        requests int NOT NULL DEFAULT 0
    );
    CREATE TABLE spaces (
        id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        team int NOT NULL REFERENCES teams ON DELETE CASCADE,
        name text NOT NULL,
        UNIQUE (team, name)
    );
    CREATE TABLE indexes (
        id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        space int NOT NULL REFERENCES spaces ON DELETE CASCADE,
        clone bytea NOT NULL,
        simhash bit(256) NOT NULL,
        used timestamptz NOT NULL DEFAULT now(),
        UNIQUE (space, clone)
    );
    CREATE TABLE nodes (index int, name text COLLATE "C", hash bytea NOT NULL, PRIMARY KEY (index, name));
    CREATE TABLE entries (
        index int, leaf text COLLATE "C", file bytea, path bytea NOT NULL, proved bool NOT NULL,
        PRIMARY KEY (index, leaf, file)
    );
    CREATE TABLE files (space int, file bytea, chunks bytea[] NOT NULL, PRIMARY KEY (space, file));
    CREATE TABLE vectors (
        space int, chunk bytea, embedding halfvec NOT NULL, made timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (space, chunk)
    );
    """,
)
_MIGRATION_LOCK = 0x64796E63  # "dync" in ASCII.


@contextmanager
def migrated(url: str) -> Iterator[Connection]:
    """Connect, bring the database up to date and yield the connection. What is done on it is one transaction."""
    try:
        with psycopg.connect(url, connect_timeout=10) as db:
            _migrate(db)
            db.commit()
            yield db
    except psycopg.Error as error:
        raise DynctxError(f"The database can't be used: {' '.join(str(error).split())}") from error


def _migrate(db: Connection) -> None:
    db.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATION_LOCK])  # Several servers may start at once.
    db.execute("CREATE TABLE IF NOT EXISTS migrations (version int PRIMARY KEY)")
    done = len(db.execute("SELECT version FROM migrations").fetchall())
    if done > len(_MIGRATIONS):
        raise DynctxError(
            f"The database has version {done}, and this dynctx knows up to {len(_MIGRATIONS)}. Upgrade it."
        )
    for version, statements in enumerate(_MIGRATIONS[done:], done + 1):
        db.execute(statements.encode())
        db.execute("INSERT INTO migrations VALUES (%s)", [version])


def hashed(secret: str) -> bytes:
    """Return a secret's SHA-256. Tokens and clones' names are random and long, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def new_token(db: Connection, team: str) -> str:
    """Make a token for a team, creating the team if need be. Only the token's hash is stored."""
    token = f"dynctx_{secrets.token_urlsafe(32)}"
    db.execute("INSERT INTO teams (name) VALUES (%s) ON CONFLICT DO NOTHING", [team])
    db.execute("INSERT INTO tokens (hash, team) SELECT %s, id FROM teams WHERE name = %s", [hashed(token), team])
    return token


def revoke(db: Connection, token_or_team: str) -> int:
    """Delete one token, or all of a team's, and return how many were deleted."""
    statement = "DELETE FROM tokens WHERE hash = %s OR team = (SELECT id FROM teams WHERE name = %s)"
    return db.execute(statement, [hashed(token_or_team), token_or_team]).rowcount


def admit(db: Connection, token: str) -> tuple[int, int, int] | None:
    """Count a request against a token's rate. Return None if the token is unknown.

    Otherwise return its team, its requests in this minute including this one, and the seconds left of the minute.
    """
    statement = """
        WITH now AS (SELECT extract(epoch FROM now())::bigint AS second)
        UPDATE tokens SET requests = CASE WHEN minute = second / 60 THEN requests + 1 ELSE 1 END, minute = second / 60
        FROM now WHERE hash = %s RETURNING team, requests, 60 - mod(second, 60)
    """
    row = db.execute(statement, [hashed(token)]).fetchone()
    return (row[0], row[1], row[2]) if row else None


def prune(db: Connection, days: float) -> tuple[int, int]:
    """Delete the indexes that were not synced for `days`, and what only they used.

    Return how many indexes and how many vectors were deleted.
    """
    old = "now() - %s * interval '1 day'"
    db.execute("LOCK indexes, files, vectors IN EXCLUSIVE MODE")
    db.execute("SET LOCAL enable_nestloop = off")  # With stale statistics, it would compare every pair of rows.
    indexes = db.execute(f"DELETE FROM indexes WHERE used < {old}", [days]).rowcount
    db.execute("DELETE FROM nodes WHERE NOT EXISTS (SELECT FROM indexes WHERE id = index)")
    db.execute("DELETE FROM entries WHERE NOT EXISTS (SELECT FROM indexes WHERE id = index)")
    db.execute("""
        DELETE FROM files f WHERE NOT EXISTS (
            SELECT FROM entries e JOIN indexes i ON i.id = e.index WHERE i.space = f.space AND e.file = f.file)
    """)
    statement = f"""
        DELETE FROM vectors v WHERE made < {old} AND NOT EXISTS (
            SELECT FROM (SELECT space, unnest(chunks) AS chunk FROM files) c
            WHERE c.space = v.space AND c.chunk = v.chunk)
    """
    return indexes, db.execute(statement, [days]).rowcount
