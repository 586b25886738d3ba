"""Running the app."""

import socket
from collections.abc import Callable

import uvicorn
from pgvector.psycopg import register_vector
from psycopg_pool import ConnectionPool

from dynctx.serve.team.app import create_app
from dynctx.serve.team.database import Connection, migrated

_CONNECTIONS = 8
_WAIT_SECONDS = 20


def serve(database: str, host: str, port: int, rate: int, listening: Callable[[int], None]) -> None:
    """Migrate the database, then serve until stopped. `listening` is called with the port once it is open."""
    with migrated(database):
        pass
    pool: ConnectionPool[Connection] = ConnectionPool(
        database,
        min_size=1,
        max_size=_CONNECTIONS,
        timeout=_WAIT_SECONDS,
        kwargs={"prepare_threshold": None},  # A plan made for one item is slow for 20,000.
        configure=_configure,
        check=ConnectionPool.check_connection,
        open=False,
    )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with pool, socket.create_server((host, port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listening(listener.getsockname()[1])
        uvicorn.Server(uvicorn.Config(create_app(pool, rate), log_level="warning")).run([listener])


def _configure(db: Connection) -> None:
    register_vector(db)
    db.execute("SET jit = off")  # Compiling takes longer than these queries do.
    db.commit()
