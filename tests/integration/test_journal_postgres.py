import json
import traceback
import uuid
from urllib.parse import quote, urlsplit

import psycopg
import pytest

from deerflow_core import JournalError, RunJournal
from deerflow_core._cli import main
from journal_contract import JournalContract, conversation, put_run, put_task


@pytest.fixture
def sql(url):
    def execute(statement):
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    return execute


class TestPostgreSQL(JournalContract):
    pass


def test_a_dropped_connection_is_opened_again(url, sql):
    def drop():
        assert sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'deerflow-core' AND datname = current_database()"
        ) == [(True,)]

    with RunJournal(url.replace("postgresql:", "postgresql+asyncpg:")) as journal:
        put_run(journal)
        journal.flush()
        drop()
        put_run(journal, "run-2")
        journal.flush()
        drop()
        assert len(journal.runs()) == 2


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("postgresql://tester:{wrong}@{host}/postgres", "password authentication failed"),
        ("postgresql://tester@{host}/postgres?password=a@{wrong}", "password authentication"),
        ("postgresql://tester:{right}@{host}/absent", "database does not exist"),
        ("postgresql://tester:{right}@{nowhere}/postgres", "no such file or directory"),
        ("postgresql://tester:{wrong}%zz@{host}/postgres", "malformed"),
    ],
)
def test_a_failure_names_its_cause_and_no_password(postgres_url, tmp_path, caplog, form, cause):
    parts, wrong = urlsplit(postgres_url), uuid.uuid4().hex
    host, nowhere = parts.netloc.rpartition("@")[2], quote(str(tmp_path), safe="")
    journal = RunJournal(form.format(wrong=wrong, right=parts.password, host=host, nowhere=nowhere))
    put_run(journal)
    for action in (journal.flush, journal.runs):
        with pytest.raises(JournalError, match=cause) as caught:
            action()
        shown = "".join([repr(journal), caplog.text, *traceback.format_exception(caught.value)])
        assert wrong not in shown
        assert parts.password not in shown


def test_report_reads_it_and_creates_nothing(url, sql, capsys):
    assert main(["report", url]) == 2
    assert "holds no journal" in capsys.readouterr().err
    assert sql("SELECT * FROM pg_tables WHERE schemaname = 'public'") == []
    with RunJournal(url) as journal:
        put_run(journal)
        put_task(journal, messages=conversation())
    assert main(["report", url, "ru", "--task", "ta", "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)) == 4
