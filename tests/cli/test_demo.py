import io
import os
import re
import signal
import subprocess
import sys
import threading

import pytest
from langchain_core.messages import ToolMessage

from deerflow_core._cli import main
from deerflow_core._demo import folder, stand_in, survey, tools
from deerflow_core.testing import ScriptedModel, assert_never_saw, tool_call

EMAIL = "maria.keller@fastmail.com"
KEY = "ghp" + "_" + "Zq81LmT0vXw3Yb7Rk2Nc5Hd9Fs4Jg6Pa1EuO"
CARD = "4539 1488 0343 6467"


def write(root, files):
    for name, data in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return root


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def project(root):
    files = {
        "big.txt": "a line\n" * 1000,
        "logo.png": b"\x89PNG\0" + b"TODO " * 600,
        "src/app.py": f"x = 1\n# TODO: write to {EMAIL}\nTODOS = []\ny = 2  # FIXME later\n",
        ".env": f"\nTOKEN={KEY}\n",
        "people.csv": f"name,card\nMaria,{CARD}\n",
    }
    return write(root, files)


@pytest.fixture
def demo(capsys, monkeypatch):
    def run(directory, *options, columns=100, status=0):
        monkeypatch.setenv("COLUMNS", str(columns))
        assert main(["demo", *options, str(directory)]) == status
        run.printed = capsys.readouterr()
        return run.printed.out

    return run


@pytest.fixture
def models(monkeypatch):
    made = []

    def make(columns):
        made.append(stand_in.stand_in(columns))
        return made[-1]

    monkeypatch.setattr(survey, "stand_in", make)
    return made


def summary(output):
    """The summary, with single spaces for all layout."""
    return " ".join(output.split("── Summary")[1].split("── Run report")[0].split())


def test_it_states_what_is_in_the_directory(demo, project):
    output = demo(project)
    said = summary(output)
    total = sum(path.stat().st_size for path in project.rglob("*") if path.is_file())
    assert (
        f"5 files, {total / 1000:.1f} kB in all. big.txt 7.0 kB 1,000 lines logo.png 3.0 kB src"
        in said
    )
    assert "is on 2 lines in 1 of 4 text files." in said
    assert re.search(r"src/app.py:2 TODO: write to \[EMAIL_\w+\] src/app.py:4 FIXME later", said)
    assert "in 3 of 4 text files" in said
    assert ".env secret ×1 people.csv credit_card ×1 src/app.py email ×1" in said
    assert re.search(r"read line 2 of the first file, and saw \[SECRET_\w+\]", said)
    assert "Not read: 1 binary file." in said
    assert "Refused as decode-exec" in said
    assert "stand-in, not an LLM" in output
    assert output.count("started") == 3
    assert "3 citations verified" in output
    assert "1 refused; chain verified" in output


def test_no_value_reaches_the_model_or_the_screen(demo, project, models):
    output = demo(project)
    assert_never_saw(models, EMAIL, KEY, CARD)
    assert not any(value in output for value in (EMAIL, KEY, CARD))


def test_statements_come_from_tool_results_and_not_from_the_disk(demo, project, monkeypatch):
    def list_files(self, path: str = ".") -> str:
        """Lists."""
        return "total: 77 files, 5,000,000 bytes\n4,200,000\tother\tinvented.bin"

    monkeypatch.setattr(tools.Tools, "list_files", list_files)
    assert "77 files, 5.0 MB in all. invented.bin 4.2 MB Open" in summary(demo(project))


def test_large_results_are_read_back_from_the_store(demo, root, models):
    write(root, {f"notes/{n:04}.txt": "mentions a TODO in passing\n" for n in range(1100)})
    write(root, {"notes/0900.txt": "# TODO: the only real note\n" + "x" * 9000 + f"\n{EMAIL}\n"})
    said = summary(demo(root))
    assert "1,100 lines in 1,100 of 1,100 text files. notes/0900.txt:1 TODO: the only real" in said
    assert "and 1,095 more" in said
    assert re.search(r"read line 3 of the first file, and saw \[EMAIL_", said)
    results = [m for r in models[0].requests for m in r.messages if isinstance(m, ToolMessage)]
    assert max(len(result.text) for result in results) < 4000


@pytest.mark.parametrize("columns", [60, 80, 100])
def test_lines_fit(demo, project, columns):
    write(project, {"deep/" * 30 + "名" * 60 + ".txt": f"# TODO {'長い' * 90}\n{EMAIL}\n" * 99})
    output = demo(project, columns=columns)
    assert (
        max(len(line) + len(re.findall("[名長い]", line)) for line in output.split("\n")) <= columns
    )
    assert "\x1b" not in output


def test_an_empty_directory(demo, root):
    said = summary(demo(root))
    assert "There are no files." in said
    assert said.count("There is no text file to read.") == 2


@pytest.mark.parametrize(("name", "why"), [("nowhere", "No such file"), ("big.txt", "Not a dir")])
def test_what_is_no_directory_is_one_line(demo, project, name, why):
    assert demo(project / name, status=2) == ""
    assert why in demo.printed.err
    assert demo.printed.err.count("\n") == 1


def test_unreadable_parts_are_counted(demo, project, monkeypatch):
    # Permission bits would not stop a suite that runs as root.
    def denying(function, name):
        def call(path, *rest, **options):
            if str(path).endswith(name):
                raise PermissionError(13, "Permission denied")
            return function(path, *rest, **options)

        return call

    monkeypatch.setattr(os, "scandir", denying(os.scandir, "src"))
    monkeypatch.setattr(os, "open", denying(os.open, "big.txt"))
    said = summary(demo(project))
    assert "Left out: 1 unreadable folder. Not read: 1 binary file, 1 unreadable file." in said
    demo(project / "src", status=2)
    assert "Permission denied" in demo.printed.err


def test_links_pipes_and_build_folders_are_left_out(demo, root, tmp_path):
    write(tmp_path, {"outside/notes.txt": "# TODO outside\n"})
    write(
        root,
        {f"{name}/x.txt": "# TODO\n" for name in (".git", "target", "a/node_modules", ".venv")},
    )
    write(root, {"kept.txt": "kept\n"})
    os.mkfifo(root / "pipe")
    for name, target in [("loop", "loop"), ("up", ".."), ("out", "../outside/notes.txt")]:
        (root / name).symlink_to(target)
    said = summary(demo(root))
    assert "1 file, 5 B in all." in said
    assert "None in 1 text file." in said
    assert (
        "Left out: .git/, .venv/, node_modules/, target/, 1 special file, 3 symbolic links." in said
    )


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("\x1b[2Jred", r"\x1b[2Jred"),
        ("two\nlines\tand a tab", r"two\x0alines\x09and a tab"),
        (os.fsdecode(b"caf\xe9"), r"caf\xe9"),
        ("back\\x41slash", r"back\x5cx41slash"),
        ("a\u202eb", r"a\xe2\x80\xaeb"),
        ("--help", "--help"),
        ("-", "-"),
        ("it's $(here); ok", "it's $(here); ok"),
        ("note: a name", "note: a name"),
        ("[r1]", "[r1]"),
        (f"{EMAIL} (1).txt", "[EMAIL] (1).txt"),
    ],
)
def test_odd_names(demo, root, name, shown):
    output = demo(write(root, {name: f"# TODO one\nTOKEN={KEY}\n"}))
    said = re.sub(r"EMAIL_\w+", "EMAIL", summary(output))
    assert f"{shown} 58 B" + " 2 lines" * ("\\" not in shown) in said
    assert f"{shown}:1 TODO one" in said
    assert f"{shown} secret ×1 The model read line 2" in said
    assert EMAIL not in output
    assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_encodings_and_line_ends(root, encoding, end):
    write(root, {"a.txt": f"one{end}# TODO café{end}{EMAIL}{end}".encode(encoding)})
    found = tools.Tools(folder.Folder(root))
    assert found.search(["TODO"]).endswith("\n2\ta.txt\t# TODO café")
    assert found.find_sensitive().endswith("\n3\ta.txt\temail ×1")


def test_a_line_is_quoted_from_its_marker_on(demo, root):
    rows = "Tom Ray,a TODO of his\nMaria Keller,TODO: call\n#\xa0FIXME\xa0soon\n"
    said = summary(demo(write(root, {"a.csv": rows})))
    assert "a.csv:2 TODO: call a.csv:3 FIXME soon a.csv:1 …TODO of his" in said


def test_a_value_that_only_its_file_gives_away_is_not_quoted(demo, root):
    body = "\n".join(["MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7/TODO+Ut9Us8"] * 4)
    label = "PRIVATE" + " KEY-----"
    output = demo(write(root, {"id.pem": f"-----BEGIN {label}\n{body}\n-----END {label}\n"}))
    assert "id.pem:2 (a line with personal data or a secret)" in summary(output)
    assert "Ut9Us8" not in output


@pytest.mark.parametrize(
    ("limit", "value", "note"),
    [
        ("MAX_ENTRIES", 3, "Cut short: the listing stopped after 3 entries"),
        ("MAX_SCAN_BYTES", 100, "Cut short: reading stopped after 100 bytes, with 3 files unread."),
        ("MAX_SECONDS", -1, "Cut short: the listing stopped after 0 entries"),
    ],
)
def test_a_scan_that_was_cut_short_says_so(demo, project, monkeypatch, limit, value, note):
    monkeypatch.setattr(folder, limit, value)
    said = summary(demo(project))
    assert note in said
    assert "Open TODOs, from a scan that was cut short" in said


def test_huge_files(demo, root):
    write(root, {"log.txt": "# TODO early\n" + "filler\n" * 300_000 + "# TODO late\n"})
    with open(root / "sparse.img", "wb") as file:
        file.truncate(50_000_000_000)
    said = summary(demo(root))
    assert "sparse.img 50.0 GB log.txt 2.1 MB 300,002 lines" in said
    assert "on 1 line in 1 of 1 text file" in said
    assert "Cut short: only the first 2,000,000 bytes of 1 large file were read." in said


def snapshot(root):
    return {path: path.lstat().st_mtime_ns for path in [root, *root.rglob("*")]}


def test_it_writes_nothing_even_in_the_home_and_temporary_folder(project):
    write(project, {f"many/{n}.txt": "# TODO\n" for n in range(400)})
    before = snapshot(project)
    places = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(project))
    done = subprocess.run(
        [sys.executable, "-m", "deerflow_core", "demo"],
        cwd=project,
        env=os.environ | places | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "stored out of context" in done.stdout
    assert "`- privacy" in done.stdout
    assert snapshot(project) == before


def test_ctrl_c_stops_the_tools_and_prints_nothing_more(demo, project, monkeypatch):
    stopped, first = [], threading.Lock()

    def slow_walk(self, top):
        if first.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        stopped.append(self.closed.wait(30))
        self._is_over(0)

    monkeypatch.setattr(folder.Folder, "_walk", slow_walk)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert "Summary" not in demo(project, status=130)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert demo.printed.err == ""
    assert set(stopped) == {True}


@pytest.mark.parametrize(
    ("tool", "arguments", "why"),
    [
        ("read_file", {"path": "../outside.txt"}, "outside the directory"),
        ("read_file", {"path": "link"}, "outside the directory"),
        ("read_file", {"path": r"\x2e\x2e/outside.txt"}, "outside the directory"),
        ("read_file", {"path": "pipe"}, "not a regular file"),
        ("read_file", {"path": "src"}, "not a regular file"),
        ("read_file", {"path": "logo.png"}, "binary"),
        ("read_file", {"path": "missing"}, "No such file"),
        ("read_file", {"path": "nul\0"}, "not a possible file name"),
        ("list_files", {"path": ".."}, "outside the directory"),
        ("search", {"words": []}, "at least one word"),
        ("find_sensitive", {"path": "big.txt"}, "not a folder"),
        ("bash", {"command": "touch new"}, "only: ls"),
        ("bash", {"command": "ls > new"}, "no pipes"),
        ("bash", {"command": "ls 'open"}, "only: ls"),
        ("bash", {"command": ""}, "only: ls"),
        ("bash", {"command": "ls -L"}, "only: ls"),
        ("bash", {"command": "wc --files0-from=big.txt"}, "only: ls"),
        ("bash", {"command": "wc link"}, "outside the directory"),
        ("bash", {"command": "du -s -- .."}, "outside the directory"),
        ("bash", {"command": "wc pipe"}, "Not a regular file"),
    ],
)
def test_tools_stay_inside_and_only_read(project, tmp_path, tool, arguments, why):
    write(tmp_path, {"outside.txt": "private"})
    (project / "link").symlink_to("../outside.txt")
    os.mkfifo(project / "pipe")
    before = snapshot(tmp_path)
    call = tool_call(tool, **arguments) | {"id": "1"}
    result = tools.make_tools(folder.Folder(project))[tool].invoke(call)
    assert result.status == "error"
    assert why in result.text
    assert snapshot(tmp_path) == before


@pytest.fixture
def real(monkeypatch):
    def use(model, answers=""):
        monkeypatch.setattr(survey, "init_chat_model", lambda name: model)
        monkeypatch.setattr(sys, "stdin", io.StringIO(answers))

    return use


@pytest.mark.parametrize(("answers", "runs"), [("y\n", True), ("no\n", False), ("", False)])
def test_a_real_model_waits_for_leave_to_run_a_command(demo, project, real, answers, runs):
    real(stand_in.stand_in(100), answers)
    output = demo(project, "--model", "acme:large")
    assert "The model is acme:large" in output
    assert demo.printed.err.count("asks to run") == 1  # The blocked one is not offered.
    assert "sizes asks to run: wc -l -- big.txt" in demo.printed.err
    assert ("1,000 lines" in output) == runs
    assert f"then {'approved' if runs else 'rejected'} by a person" in output
    assert output.count("started") == 3


def test_each_of_parallel_commands_is_asked_about(demo, project, real):
    calls = [tool_call("bash", command="ls src"), tool_call("bash", command="ls -A")]
    model = ScriptedModel([calls, "Done.\x1b[2J"])
    real(model, "y\nn\n")
    output = demo(project, "--model", "acme:large")
    asked = re.findall("asks to run: (.*)", demo.printed.err)
    statuses = dict(zip(["ls src", "ls -A"], model.requests[1].messages[-2:], strict=True))
    assert [statuses[command].status for command in asked] == ["success", "error"]
    assert r"Done.\x1b[2J" in output


def test_a_providers_failure_is_one_line_without_the_key(demo, project, real):
    real(ScriptedModel([RuntimeError(f"401\nIncorrect key {KEY}")]))
    demo(project, "--model", "acme:large", status=2)
    assert (
        demo.printed.err
        == "deerflow-core: acme:large failed: 401 Incorrect key [REDACTED_SECRET]\n"
    )


@pytest.mark.parametrize(
    ("name", "why"),
    [("gpt", "provider:name"), ("groq:x", "langchain-groq"), ("nobody:x", "cannot use nobody:x")],
)
def test_a_model_that_cannot_be_loaded_is_one_line(demo, project, monkeypatch, name, why):
    monkeypatch.setitem(sys.modules, "langchain_groq", None)
    assert demo(project, "--model", name, status=2) == ""
    assert why in demo.printed.err
    assert demo.printed.err.count("\n") == 1


@pytest.mark.parametrize(
    ("stream", "command"),
    [("stdout", "demo"), *(("stdin", name) for name in ("redact", "tokens", "synopsis"))],
)
def test_a_closed_standard_stream_is_named(capsys, monkeypatch, stream, command):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"^2$"):
        patch.setattr(sys, stream, None)
        sys.exit(main([command]))
    assert "put is closed" in capsys.readouterr().err


def test_messages_stay_out_of_the_output_when_stderr_is_closed(capsys, monkeypatch, root):
    write(root, {"mail.txt": "plain\n"})
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        assert main(["redact", str(root / "missing"), str(root / "mail.txt")]) == 2
    assert capsys.readouterr().out == "plain\n"
