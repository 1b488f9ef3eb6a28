"""Tests that need a server. They run only when named: `pytest tests/integration`."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest


def postgres_programs():
    # Debian keeps them off the path.
    for initdb in [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]:
        if initdb:
            return Path(initdb).resolve().parent
    pytest.fail("These tests need PostgreSQL's server: apt-get install postgresql")


@pytest.fixture(scope="session")
def postgres_url():
    """A throwaway server, reached only through a socket in a folder of its own."""
    programs, password = postgres_programs(), secrets.token_hex(8)
    # Not pytest's folder: another user cannot enter it, and a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="pg") as home:
        user = {}
        if os.geteuid() == 0:  # PostgreSQL does not run as root.
            import pwd

            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

        def call(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=home, check=True, **user)

        secret = Path(home, "password")
        secret.write_text(password)
        secret.chmod(0o644)
        access = ["--username=tester", "--auth=scram-sha-256", f"--pwfile={secret}"]
        call("initdb", *access, "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-c listen_addresses='' -c port=5432 -c fsync=off -k '{home}'"
        call("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            yield f"postgresql://tester:{password}@{quote(home, safe='')}:5432/postgres"
        finally:
            call("pg_ctl", "stop", "--wait", "--mode=immediate")


@pytest.fixture
def url(postgres_url):
    """An empty database on that server."""
    import psycopg

    name = f"test_{secrets.token_hex(8)}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    yield f"{postgres_url.rpartition('/')[0]}/{name}"
    # Files are quick to delete while they have not reached the disk.
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
