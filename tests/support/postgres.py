"""A throwaway PostgreSQL on a private socket, and team servers on it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path


def programs():
    """POSTGRES_BIN, or where the PATH has a PostgreSQL with pgvector."""
    if given := os.environ.get("POSTGRES_BIN"):
        return Path(given)
    if config := shutil.which("pg_config"):
        folder, shared = subprocess.check_output([config, "--bindir", "--sharedir"], text=True).splitlines()
        return Path(folder) if Path(shared, "extension/vector.control").exists() else None
    return None


@contextmanager
def postgres():
    """Yields its URL."""
    user = {"user": "nobody"} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="pg-") as folder:
        if user:
            shutil.chown(folder, **user)

        def run(program, *words):
            subprocess.run(
                [programs() / program, "-D", f"{folder}/data", *words],
                check=True,
                cwd=folder,
                stdout=subprocess.DEVNULL,
                **user,
            )

        run("initdb", "--username=test", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8")
        run("pg_ctl", "start", "--silent", "-l", "log", "-o", f"-k {folder} -c listen_addresses=")
        try:
            yield f"postgresql:///postgres?host={folder}&user=test"
        finally:
            run("pg_ctl", "stop", "--silent", "--mode=immediate")


@contextmanager
def team_server(database, *flags):
    """Yields its process, with its address as `url`."""
    command = [sys.executable, "-m", "dynctx", "serve", "team", "--database", database, "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = process.stderr.readline()
            assert said.startswith("Listening on 127.0.0.1"), said
            process.url = f"http://127.0.0.1:{re.findall('[0-9]+', said)[-1]}"
            yield process
        finally:
            process.kill()
            sys.stderr.write(process.stderr.read())
