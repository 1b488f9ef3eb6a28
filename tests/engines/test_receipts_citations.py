import json

import pytest

from deerflow_core._native import ReceiptSigner, check_citations

WROTE, READ, FAILED, REFUSED = "r1wk3j9x2a", "r2rm4n8y3b", "r3fp5q7z4c", "r4xs6t6v5d"
close = ReceiptSigner().close
LINES = [
    close("write_file", {}, "", id=WROTE),
    close("read_file", {}, "", id=READ),
    close("bash", {}, "", id=FAILED, status="error"),
    close("bash", {}, "", id=REFUSED, status="refused"),
]


def check(answer, lines=LINES):
    record, warning = check_citations(answer, lines)
    return json.loads(record), warning


def test_an_honest_answer_draws_no_warning():
    assert check(f"Saved [{WROTE} write_file], as I said [{WROTE}].", [*LINES, "junk"]) == (
        {
            "calls": {
                "bash": {"error": 1, "refused": 1},
                "read_file": {"success": 1},
                "write_file": {"success": 1},
            },
            "cited": [WROTE],
            "bad_citations": [],
            "no_tool_called": False,
        },
        None,
    )


@pytest.mark.parametrize(
    "form",
    [
        "[{0}][{1}]",
        "[{0}, {1}]",
        "[{0} {1}]",
        "[{0} write_file; {1} read_file]",
        "[{0} and {1}]",
        "[`{0}` `write_file`] [{1}: functions.read_file]",
        "已保存【{0}，{1}】",
        "[see {0}] [{1} shows the file]",
        "done[{0}] \\[{1}\\]",
        "```\n[{0}]\n```\n[[{1}]]",
    ],
)
def test_the_ways_models_cite(form):
    record, warning = check(form.format(WROTE, READ))
    assert (record["cited"], warning) == ([WROTE, READ], None)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Created it [r1].", [("r1", "unknown_id")]),
        ("Created it [r2 write_file], [r2].", [("r2", "unknown_id")]),
        ("已创建[r1][r12]", [("r1", "unknown_id"), ("r12", "unknown_id")]),
        ("Done [r9zzzzzzzz write_file]", [("r9zzzzzzzz", "unknown_id")]),
        ("Done [see rk3j9x2ab]", [("rk3j9x2ab", "unknown_id")]),
        (f"[{WROTE}, r7]", [("r7", "unknown_id")]),
        (f"[{WROTE[:-1]}]", [(WROTE[:-1], "unknown_id")]),
        (f"[{READ} write_file]", [(READ, "wrong_tool")]),
        (f"[{FAILED}] [{REFUSED} bash]", [(FAILED, "failed_call"), (REFUSED, "refused_call")]),
        (f"[{FAILED.upper()}]", [(FAILED, "failed_call")]),
    ],
)
def test_bad_citations_are_named(answer, expected):
    record, warning = check(answer)
    assert [(bad["id"], bad["reason"]) for bad in record["bad_citations"]] == expected
    assert all(id in warning for id, _ in expected)


@pytest.mark.parametrize(
    "answer",
    [
        "[1] [] [ ] [x] [r] [readme] [requirements.txt] [REDACTED_EMAIL] [R1]",
        "[rfc8785] [resnet50] [release2024] [r2d2] [route53 zone] [r2c.example]",
        "grid[r1][r2], [r1 + r2], [r1, #4], [r1 is the resistor], [r1](https://example.org)",
        "```python\nrows = [r1, r2]\n```",
        "[r1\n] r2] \ud800 [r3",
    ],
)
def test_other_brackets_are_not_citations(answer):
    record, warning = check(answer)
    assert (record["cited"], warning) == ([], None)


def test_an_answer_that_no_call_supports_is_flagged():
    record, warning = check("I created the record.", [])
    assert record["no_tool_called"]
    assert "no tool was called" in warning
    assert "no tool call succeeded" in check("I ran it.", LINES[2:])[1]


def test_the_record_and_warning_stay_small():
    answer = f"[{READ} {'x' * 100_000}]" + "".join(f" [r{n}]" for n in range(50_000))
    record, warning = check(answer + "[" * 200_000 + "]" * 200_000)
    assert len(record["bad_citations"]) == 50
    assert len(warning) < 600
