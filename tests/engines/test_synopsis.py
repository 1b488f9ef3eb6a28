import csv
import io
import json
import pickle
import random
import re
import subprocess
import sys
import threading
import zlib

import pytest

from deerflow_core import ConfigError, synopsis
from deerflow_core._cli import main

RECORDS = [{"id": i, "name": f"user {i}", "tags": ["a"] * (i % 3)} for i in range(500)]
HEADER = ["id", "full name", "amount", "note"]
ROWS = [[str(i), f"Name {i}", f"{i}.50", "fine"] for i in range(300)]


def table(header=HEADER, rows=ROWS, **options):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **options}).writerows([header, *rows])
    return out.getvalue()


def log(middle, line="2025-03-01 10:00:00,{0:03} INFO served request {0}"):
    """`middle` starts at line 501."""
    lines = [line.format(i) for i in range(1000)]
    return "\n".join([*lines[:500], middle, *lines[500:]]) + "\n"


@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize("before", ["", "\ufeff", "\n\n", "HTTP/1.1 200 OK\r\nServer: x\r\n\r\n"])
def test_json_shape(indent, before):
    found = synopsis(before + json.dumps({"a/b": float("nan"), "items": RECORDS}, indent=indent))
    assert (found.kind, found.rows, found.columns) == ("json", None, None)
    assert "/a~1b: number = NaN" in found.preview
    assert "/items: array of 500 items" in found.preview
    assert '/items/*/name: string, e.g. "user 0"' in found.preview
    assert "/items/*/tags: array of 0 to 2 items" in found.preview


def test_json_cut_anywhere_counts_only_whole_items():
    text = json.dumps(RECORDS[:9])
    for end in range(12, len(text)):
        preview = str(synopsis(text[:end]))
        assert f"cut short: array with {text[:end].count('}')} whole item" in preview
    assert synopsis(text[:300] + "\n... [truncated]").kind == "json"


def test_json_is_called_valid_exactly_when_python_reads_it():
    rng, text = random.Random(1), json.dumps([{"é\n": [1.5e-9, None, True, -20, "x"]}] * 3)
    for _ in range(2000):
        at = rng.randrange(len(text))
        changed = text[:at] + rng.choice(['"', *",:{}[]\\0e-. "]) + text[at + rng.randrange(2) :]
        preview = str(synopsis(changed))
        claimed = preview.startswith("JSON: ") and "After the JSON" not in preview
        try:
            json.loads(changed)
        except ValueError:
            assert not claimed, changed
        else:
            assert claimed, changed


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n\n"])
@pytest.mark.parametrize("odd", ["", '{"id": 7, "lost": ', "warning: slow"])
@pytest.mark.parametrize("at", [0, 250, 500])
def test_json_lines(end, odd, at):
    lines = [json.dumps(record) for record in RECORDS]
    lines[3] = '{"id": null, "rare": 1}'
    found = synopsis(end.join([*lines[:at], odd, *lines[at:]]))
    assert (found.kind, found.rows) == ("jsonl", 500)
    assert "/*/rare: number, in 1 of 500" in found.preview
    assert "/*/lost" not in found.preview
    assert odd.strip() in found.preview


def test_a_broken_record_before_many_lines_of_form_feeds_is_read_in_one_pass():
    found = synopsis('{"a": 1}\n{"a": 2}\n' + "\f\n" * 1_000_000 + '{"a": 3}\n')
    assert (found.kind, found.rows) == ("jsonl", 3)


TABLES = {
    "plain": table(),
    "bom": "\ufeff" + table(quoting=csv.QUOTE_ALL),
    "crlf": table(lineterminator="\r\n"),
    "cr": table(lineterminator="\r"),
    "tabs": table(delimiter="\t"),
    "pipes": table(delimiter="|"),
    "decimal commas": table(delimiter=";").replace(".50", ",50"),
    "spaces": table().replace(",", ", "),
    "title": "Sales, first quarter\n\n" + table(),
    "padded title": "Sales,,,\nMade on,2025-01-01,,\n,,,\n" + table(),
    "sep line": "sep=;\n" + table(delimiter=";"),
    "comments": "# a, b\n# c\n" + table() + "# done\n",
    "blank rows": table() + ",,,\n,,,\n\n\n",
    "footer": table() + "(300 rows)\n",
    "trailing separator": table().replace("\n", ",\n"),
    "quoted newlines": table(rows=[[*row[:3], 'a,\n"b"\nc'] for row in ROWS]),
    "stray quote": table().replace("Name 7,", '"Name 7,').replace("Name 90,", 'a 5" pipe,'),
    "ragged": table(rows=[[*row, "x"][: 2 + i % 4] for i, row in enumerate(ROWS)]),
    "short rows": table(rows=[row[:3] for row in ROWS]),
    "markdown": "".join(f"| {' | '.join(r)} |\n" for r in [HEADER, ["---"] * 4, *ROWS]),
}


@pytest.mark.parametrize("name", TABLES)
def test_table_variants(name):
    found = synopsis(TABLES[name])
    assert (found.kind, found.columns, found.rows) == ("table", HEADER, 300)


@pytest.mark.parametrize(
    "header",
    [
        ["编号", "姓名", "金额（元）", "备注"],
        ["", "Größe", "a, b", "x\ny"],
        ["country", "2019", "2020", "2021"],
        ["c1", "c2", "c3", "c4"],
    ],
)
def test_table_headers(header):
    found = synopsis(table(header))
    assert (found.columns, found.rows) == (header, 300)


@pytest.mark.parametrize("name", ["error", "ERROR"])
def test_a_log_kept_as_a_table(name):
    rows = [["2025-03-01 10:00:00", "error" if i == 99 else "info", "", i] for i in range(300)]
    found = synopsis(table(["time", "level", name, "n"], rows))
    assert (found.kind, found.rows) == ("table", 300)
    assert "ERROR 1, INFO 299" in found.preview
    assert "Errors:\n101: " in found.preview


def test_a_table_without_a_header_invents_none():
    found = synopsis(table(ROWS[0], ROWS[1:]))
    assert (found.kind, found.columns, found.rows) == ("table", None, 300)


def test_a_data_frames_first_row_is_no_header():
    found = synopsis(table(["", "a", "b"], [[i, 1, 2] for i in range(300)]))
    assert (found.columns, found.rows) == (["", "a", "b"], 300)


def test_random_tables_agree_with_the_csv_module():
    rng = random.Random(2)
    cells = ["", "7", "3.5", "a b", 'say "hi"', "x,y", "p;q", "two\nlines", "中文", "a\tb"]
    for _ in range(300):
        header = ["id", "name", "city", "note", "size"][: rng.randint(2, 5)]
        rows = [[i, *rng.choices(cells, k=len(header) - 1)] for i in range(rng.randint(5, 60))]
        text = table(header, rows, delimiter=rng.choice(",;\t|"), lineterminator="\r\n")
        found = synopsis(text)
        assert (found.columns, found.rows) == (header, len(rows)), text


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("2025-03-01 10:00:00,{0:03} INFO ok {0}", "2025-03-01 10:00:01,000 ERROR disk full"),
        ("[{0}] step done", "[500] Error: disk full"),
        ("\x1b[32mINFO\x1b[0m ok {0}", "\x1b[1;31mERROR\x1b[0m disk full"),
        ('t={0} level=info msg="ok"', 't=1 level=error msg="disk full"'),
        ('{{"level": "info", "n": {0}}}', '{"level": "error", "msg": "disk full"}'),
        ("I0102 15:04:05.{0} 1 a.go:1] ok", "E0102 15:04:05.1 1 a.go:9] disk full"),
        ("Mar  1 10:00:00 host app[{0}]: ok", "Mar  1 10:00:00 host app[1]: failed, disk full"),
        ("gcc -c file{0}.c", "file7.c:3:1: fatal error: disk full"),
        ("test t{0}::error ... ok", "test disk_full ... FAILED"),
        ("a.py::test_error[{0}] PASSED [ 1%]", "a.py::test_disk_full FAILED [ 1%]"),
        ("Get:{0} http://deb.example pkg", "E: You have a disk full"),
        ("info: App[{0}]", "fail: App[0] disk full"),
        ("[10:00:00 INF] ok {0}", "[10:00:00 FTL] disk full"),
        ("03-01 10:00:00.000  123  456 I A: {0}", "03-01 10:00:00.000  123  456 E A: disk full"),
        ('{{"level":30,"time":{0}}}', '{"level":50,"time":1,"msg":"disk full"}'),
        ('{{"log":"served {0}"}}', '{"log":"ERROR disk full"}'),
        ("served {0}", "a.rb:3:in `save': disk full (IOError)"),
        ("suite {0}: Failures: 0, Errors: 0", "suite disk full: Failures: 1, Errors: 0"),
        ("checked {0}: 0 errors", "checked disk full: 10 errors"),
        ("✔ case {0}", "✖ disk full"),
        ("# Subtest: error case {0}", "not ok 7 - disk full"),
        ("copied item {0}", "java.io.IOException: disk full"),
        ("2025-03-01 10:00:00 信息 完成 {0}", "2025-03-01 10:00:00 错误 disk full"),
        (
            '10.0.0.1 - - [01/Mar/2025:10:00:00 +0000] "GET /{0} HTTP/1.1" 200 503',
            '10.0.0.1 - - [01/Mar/2025:10:00:00 +0000] "GET /disk-full HTTP/1.1" 503 7',
        ),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_one_error_in_the_middle_is_shown(line, error, end):
    found = synopsis(log(error, line).replace("\n", end))
    assert found.kind in ("log", "jsonl", "text")
    assert re.search(r"^(Errors|Mentions of failure):\n501: .*disk.full.*\n\D", str(found), re.M)
    assert "\x1b" not in found.preview


@pytest.mark.parametrize("number", ["a.py:{0}:", "{0}:", "  {0}\t"])
def test_numbered_source_lines_are_no_errors(number):
    assert "Errors:" not in str(synopsis(log("x", number + "    except ValueError:")))


def test_an_error_in_a_log_that_json_wraps_is_shown():
    preview = str(synopsis(json.dumps({"code": 1, "stdout": log("\x1b[31mERROR disk full")})))
    assert re.search(r"^Errors in the longest string.*\n501: ERROR disk full$", preview, re.M)


def test_levels_are_counted_and_repeats_folded():
    errors = [f"2025-03-01 10:00:01,000 ERROR job {i:x}1 timed out" for i in range(300)]
    found = synopsis(log("\n".join([*errors, "2025-03-01 10:00:02,000 WARN 0 errors", "import x"])))
    assert found.kind == "log"
    assert "ERROR 300, WARN 1, INFO 1,000" in found.preview
    assert "job 01 timed out [×300 alike, last at line 800]" in found.preview
    assert "request 999" in found.preview


def test_a_rare_error_survives_many_others():
    names = ["".join(random.Random(i).choices("ghijklmn", k=9)) for i in range(900)]
    errors = [f"ERROR could not reach the host {name}" for name in names]
    errors.insert(450, "ERROR disk full")
    assert "951: ERROR disk full" in str(synopsis(log("\n".join(errors))))


@pytest.mark.parametrize("prefix", ["", "web-1  | "])
def test_a_traceback_gives_its_exception_and_innermost_frame(prefix):
    lines = ["Traceback (most recent call last):", '  File "a.py", line 1, in f', "    g()"]
    lines += ['  File "b.py", line 9, in g', "    raise Boom", "app.Boom: no luck"]
    preview = str(synopsis(log("\n".join(prefix + line for line in lines))))
    assert f"506: {prefix}app.Boom: no luck" in preview
    assert 'Traceback from line 501, ending in File "b.py", line 9, in g' in preview


@pytest.mark.parametrize(
    "report",
    [
        "error[E0308]: mismatched types\n  --> src/main.rs:4:18",
        "thread 'a' panicked at src/lib.rs:2:5:\nassertion `left == right` failed\n  left: 1",
        "Caused by: java.lang.NullPointerException\n\tat com.acme.Main.run(Main.java:12)",
        "E       assert 1 == 2\nE        +  where 1 = f()",
        "--- FAIL: TestAdd (0.00s)\n    add_test.go:9: got 3",
    ],
)
def test_an_error_brings_the_lines_that_explain_it(report):
    first, *rest = report.split("\n")
    assert "\n    ".join([f"501: {first}", *map(str.strip, rest)]) in str(synopsis(log(report)))


def repeated(template):
    return "".join(template.replace("@@N", str(i)) for i in range(200))


OUTLINES = [
    ("code", "import os\n" + repeated("def f@@N(x):\n    return x\n"), "4: def f1(x):"),
    ("code", repeated("pub fn f@@N() {\n    g(a, b);\n}\n"), "4: pub fn f1()"),
    ("code", repeated("#define\tBIT_@@N\t@@N\n"), "200 lines"),
    ("xml", "<!-- a -->\n<site><!-- b --><body>x</body></site>", "2 elements"),
    ("markdown", repeated("## Part @@N\n\n```\n# no\n```\n"), "200 headings"),
    ("yaml", repeated("key@@N:\n  text: |\n    a: b\n"), "4: key1:"),
    ("xml", "<a>\n" + repeated('<b n="@@N"><c>x</c></b>\n') + "</a>", "<c>x ×200"),
    ("html", "<html><script>'<h1>'</script>" + repeated("<h2>T@@N</h2>\n"), "2: <h2> T1"),
    (
        "diff",
        repeated("--- a/f@@N\n+++ b/f@@N\n@@ -1,2 +1,2 @@\n same\n--- old\n+++ new\n"),
        "200 file changes, 200 hunks, +200 -200",
    ),
    ("binary", zlib.compress(table().encode()).decode("latin-1"), "Binary data"),
    ("text", repeated("Well, it rained on day @@N, and we stayed in.\n"), "200: Well"),
    ("html", repeated("<TR><TD>@@N</TD></TR>\n"), "200 lines"),
    ("text", repeated("46,79@@N\n")[:70], "10 lines"),
    ("text", "i  name  price\n" + repeated("@@N  Lee, 1  1.5\n"), "201 lines"),
    ("text", "Intro\n" * 9 + "\tKey\tUse\n" + repeated("\tx@@N\tcut\n\t\tit\n\tor\n"), "610 lines"),
    ("text", repeated("0000@@N: 7f45 4c46  .ELF\n"), "200 lines"),
    ("text", repeated("  margin-@@N: 0;\n"), "200 lines"),
    ("text", "import a\n## A\nimport b\n### B\nimport c\n" + repeated("'@@N'  # x\n"), "205 lines"),
    ("code", "use strict;\n" + repeated("sub f@@N {\n  g();\n}\n"), "5: sub f1"),
    ("text", repeated("Hello, world.\n"), "200 lines"),
    ("text", repeated("item@@N\0"), "1 line"),
    ("text", "\n" * 12_001 + "x", "12002: x"),
    ("text", "start " + "x" * 50_000 + " finish", "finish"),
    ("text", repr(RECORDS), "1 line"),
    ("text", "", "0 lines"),
]


@pytest.mark.parametrize(("kind", "text", "said"), OUTLINES, ids=range(len(OUTLINES)))
def test_other_kinds(kind, text, said):
    found = synopsis(text)
    assert found.kind == kind
    assert said in found.preview


MATCHES = ["        raise ValueError(n)", "  name: x", "7,Lee,1.5,fine", "\treturn\tn", "## Use"]


@pytest.mark.parametrize("match", MATCHES)
@pytest.mark.parametrize("before", ["", "Found 200 matches\n"])
@pytest.mark.parametrize(
    "form",
    [
        "./pkg/mod.py:{n}:{match}\n",
        "mod{n}.py:{n}:{match}\n",
        "my docs/mod.py:{n}:9:{match}\n",
        "C:\\pkg\\mod.py:{n}:{match}\n",
        "Makefile:{n}:{match}\n",
        "pkg/mod.py:{n:4}:\t{match}\n",
        "pkg/mod{n}.py:{match}\n",
        "{n}:{match}\n",
        "{n}0-{match}\n{n}1:{match}\n{n}2-{match}\n--\n",
        "a.py-{n}0-{match}\na.py:{n}1:{match}\na.py-{n}2-{match}\n--\n",
        "pkg/mod{n}.py\n3:{match}\n8:{match}\n\n",
    ],
)
def test_search_results_are_not_the_format_that_they_quote(form, before, match):
    text = before + "".join(form.format(n=n, match=match) for n in range(1, 201))
    assert synopsis(text).kind == "text"


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("table", "place,rule,count\n" + repeated("a.py:1@@N:4,E501,@@N\n")),
        ("table", repeated("2025-03-01,@@N,7\n")),
        ("table", repeated("10:15,@@N,7\n")),
        ("yaml", repeated("2@@N:\n  description: fine\n")),
        ("yaml", repeated("src/f@@N.py:\n  owner: me\n")),
        ("log", repeated("src/a.c:1@@N:5: warning: unused variable\n")),
    ],
    ids=range(6),
)
def test_places_and_times_alone_make_no_search_results(kind, text):
    assert synopsis(text).kind == kind


SOURCES = {
    "php": "<?php\n/** <ul><li>One</li> */\n$a = [1 => 2];\n"
    + repeated("// <li><b>Step</b></li>\nrun(@@N);\n"),
    "tcl": "### Tools.\n#\n"
    + repeated("## f@@N --\n#\tDoes it.\n#\nproc f@@N {w} {\n    focus $w\n}\n"),
    "shell": "## Setup\n" + repeated("# Copy @@N\nfor f in *; do\n  cp $f x\ndone\n## Next\nls\n"),
    "settings": repeated("[part@@N]\n## The port to use.\n# app.port=@@N\n"),
    "quote comments": '" Colours\n" Language:\tToy\n' + repeated("syn keyword Toy\tw@@N\n"),
    "aligned with tabs": "Toy\nKind\tWords\n" + repeated("keyword Toy\t   w@@N other\n"),
    "indented with tabs": "Notes\tOn toys\n" + repeated("\tline @@N of them\n"),
    "alternatives": repeated("set x@@N\n")[:200]
    + '\nwords = "a",\n  "n|ne|nex|next",\n'
    + repeated('  "a|b|c|d@@N",\n  "a|b",\n  "a|b|c",\n  "a|b|c|d|e",\n'),
    "array": "pub const SIZES: [u8; 600] = [\n" + repeated("    1,2,@@N,\n") + "];\n",
    "here document": "# Sizes\nreturn <<'END';\n" + repeated("a\t@@N\t7\n") + "END\n",
    "licence": "# Free to use, copy, share\n" + repeated("# clause @@N, as is, in full\n"),
}


@pytest.mark.parametrize("name", SOURCES)
def test_source_files_are_code_or_text(name):
    assert synopsis(SOURCES[name]).kind in ("code", "text")


def with_strays(cells, separator="\t", short=()):
    """900 rows, written with no quoting."""
    rows = [[str(i), cells.get(i, "x"), str(i)][: 2 if i in short else 3] for i in range(900)]
    return "".join(separator.join(row) + "\n" for row in [["id", "title", "n"], *rows])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("separator", "opens", "closes"),
    [("\t", 100, 800), ("\t", 0, 899), ("\t", 5, 6), ("\t", 890, None), (",", 100, 800)],
)
def test_stray_quotes_join_no_rows(separator, opens, closes, end):
    text = with_strays({opens: '"Big pipe', closes: 'pipe 3"'}, separator)
    found = synopsis(text.replace("\n", end))
    assert (found.columns, found.rows) == (["id", "title", "n"], 900)
    assert "Each line is counted as a row" in found.preview


@pytest.mark.parametrize(
    ("separator", "closes", "short", "rows"), [("\t", 800, [400], 200), (",", 102, [], 898)]
)
def test_a_count_that_depends_on_doubtful_quotes_is_given_both_ways(separator, closes, short, rows):
    found = synopsis(with_strays({100: '"Big pipe', closes: 'pipe 3"'}, separator, short))
    assert found.rows == rows
    assert found.preview.startswith(f"Table: uncertain whether {rows} rows or 900 ")


def test_stray_quotes_are_found_in_a_text_that_is_split():
    rows = with_strays({}).split("\n", 1)[1] * 300
    strays = with_strays({100: '"Big pipe', 800: 'pipe 3"'}).split("\n", 1)[1]
    assert synopsis("id\ttitle\tn\n" + rows + strays + rows).rows == 900 * 601


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("every", [1, 250])
@pytest.mark.parametrize("cell", ["a\nb", "Well, yes\nand, no", "if a:\n\tb\n\tc", "[1,\n2,\n3]"])
def test_true_cells_of_several_lines_raise_no_doubt(cell, every, separator):
    rows = [[i, cell if (i + 1) % every == 0 else "x", i] for i in range(300)]
    found = synopsis(table(HEADER[:3], rows, delimiter=separator))
    assert found.preview.startswith("Table: 300 rows")


def test_no_damage_breaks_the_cap_or_lets_a_control_through():
    rng = random.Random(3)
    texts = [*TABLES.values(), *(text for _, text, _ in OUTLINES), json.dumps(RECORDS, indent=1)]
    texts += [log('Traceback (most recent call last):\n  File "a"\nValueError: x')[20_000:]]
    pieces = [*'"\n\r\0\ud800中😀<>{}[],\\', "\x1b[", "\x1b]", " ERROR ", "\ufeff", "é" * 300]
    for _ in range(1500):
        text = rng.choice(texts)[: rng.choice([5, 60, 900, 6000])]
        for _ in range(rng.randrange(6)):
            at = rng.randint(0, len(text))
            text = text[:at] + rng.choice(pieces) + text[at:]
        cap = rng.choice([0, 1, 30, 200, 700, 4000])
        preview = str(synopsis(text, max_chars=cap))
        assert len(preview) <= cap
        assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", preview)


def test_deep_and_wide_input_on_a_small_stack():
    texts = ["[" * 10**6, '{"a":' * 10**5, "<a>" * 10**5, json.dumps({"k" * 200_000: 1})]
    sizes = []
    previous = threading.stack_size(128 * 1024)
    try:
        thread = threading.Thread(target=lambda: sizes.extend(len(str(synopsis(t))) for t in texts))
        thread.start()
    finally:
        threading.stack_size(previous)
    thread.join()
    assert len(sizes) == 4 and max(sizes) <= 4000


def test_texts_that_are_split_among_the_cores_are_counted_whole():
    found = synopsis(table(rows=[[i, "Lee", 1, "a\n1,2,3,4\nb"] for i in range(250_000)]))
    assert found.rows == 250_000
    assert "Last row:\n749999: 249999," in found.preview
    assert synopsis("".join(json.dumps(r) + "\n" for r in RECORDS) * 200).rows == 100_000
    preview = str(synopsis(log("ERROR disk full") * 100))
    assert "ERROR 100, INFO 100,000" in preview
    assert "501: ERROR disk full [×100 alike, last at line 99600]" in preview


def test_a_long_json_array_is_counted_whole_however_it_ends():
    issues = [{"id": n, "labels": [{"id": 1}] * (n % 4), "body": "a, {"} for n in range(90_000)]
    issues[70_000]["locked"] = True
    text = json.dumps({"issues": issues, "users": issues[:20_000]})
    preview = str(synopsis(text))
    assert "90,000" in preview and "20,000" in preview and "/issues/*/locked" in preview
    cut = text[: text.index('{"id": 80000') + 9]
    assert "cut short" in str(synopsis(cut)) and "80,000" in str(synopsis(cut))


def test_a_lone_surrogate_reads_as_one_replacement_character():
    text = log("ERROR {0} 😀") * 5
    assert synopsis(text.format("\ud800")) == synopsis(text.format("\ufffd"))


def test_arguments_and_pickling():
    with pytest.raises(TypeError):
        synopsis(b"bytes")
    with pytest.raises(ConfigError, match="max_chars"):
        synopsis("x", max_chars=-1)
    assert pickle.loads(pickle.dumps(synopsis(table()))) == synopsis(table())


def test_the_engine_does_not_import_langchain():
    code = "from deerflow_core import synopsis; import sys; print('langchain_core' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_command_reads_common_encodings(tmp_path, capsys, encoding):
    path = tmp_path / "sales.csv"
    path.write_bytes(table(["id", "Größe", "a", "b"]).encode(encoding))
    assert main(["synopsis", str(path)]) == 0
    out, err = capsys.readouterr()
    assert "300 rows" in out and "Größe" in out
    assert ("not UTF-8" in err) == (encoding == "cp1252")
    assert main(["synopsis", str(tmp_path / "missing")]) == 2
