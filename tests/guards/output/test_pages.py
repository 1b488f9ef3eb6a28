"""Pages come from memory. They hide what the whole text would, and still notice the storage."""

import copy
import gc
import os
import random
import re
import sqlite3

import pytest
from deepagents.backends import FilesystemBackend, StoreBackend
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from deerflow_core import (
    Harness,
    OutputStore,
    ToolOutputMiddleware,
)
from deerflow_core._engines.open_outputs import OpenOutput
from deerflow_core.testing import tool_call
from support import THREAD, build, last_ref, results, returning

FILLER = "nothing to see on this line\n"
TEXTS = ("deerflow_core", "outputs", "texts")


def customers(rows):
    return "name,phone,email\n" + "".join(
        f"Ana,030 {10**6 + n},u{n}@corp.org\n" for n in range(rows)
    )


def reading(**query):
    return lambda request: tool_call("read_output", ref=last_ref(request), **query)


def seen(run, text, *then, harness=None, tools=(), **options):
    """The results as the model last saw them, when it fetches `text` and `then` goes on."""
    tools, harness = [returning(text), *tools], harness or Harness()
    agent, model = build([tool_call("fetch"), *then, "done"], tools, [harness], **options)
    run(agent, "go", THREAD)
    return [message.text for message in model.requests[-1].messages if message.type == "tool"]


def random_output(rng):
    """Values with their cues, the same values without them, and long stretches between."""
    words = [f"{rng.getrandbits(60):x}Zq" for _ in range(14)]
    body = "\n".join(f"{rng.getrandbits(256):064x}" for _ in range(200))
    pieces = [
        lambda: f"password={rng.choice(words)}\n",
        lambda: f"try {rng.choice(words)} or mysql -p{rng.choice(words)}\n",
        lambda: f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n",
        lambda: customers(rng.randrange(400)),
        lambda: f"dial 030 {10**6 + rng.randrange(400)} é中\ud800\n",
        lambda: f'{{"customer_name": "{rng.choice(["Mia Okafor", "Zoë Lindqvist"])}"}}\n',
        lambda: "Thanks, Okafor. Ms. Lindqvist wrote as Zo\\u00eb.\n",
        lambda: FILLER * rng.randrange(300),
        lambda: "word " * rng.randrange(3000),
    ]
    return FILLER * 500 + "".join(rng.choice(pieces)() for _ in range(14))


@pytest.mark.parametrize("preset", [None, "coding", "support"])
@pytest.mark.parametrize("seed", range(4))
def test_the_pages_add_up_to_the_whole_text_redacted(run, preset, seed):
    text = random_output(random.Random(seed))

    def reply(request):
        last = request.messages[-1]
        if last.type == "human":
            return tool_call("fetch")
        if last.name == "fetch":
            return reading()(request)
        if last.name == "whole":
            return "done"
        cursor = re.search(r"cursor=(\d+)\]$", last.text)
        return reading(cursor=int(cursor[1]))(request) if cursor else tool_call("whole")

    guard = ToolOutputMiddleware(exempt_tools=["whole"], cache_bytes=10**8 * (seed % 2))
    tools = [returning(text), returning(text, "whole")]
    agent, model = build(reply, tools, [Harness(preset=preset, tool_output=guard)], usage=(1, 1))
    run(agent)
    # Each is taken from the request that first had it, since old results may give way.
    _, *pages, whole = (request.messages[-1].text for request in model.requests[1:])
    assert "".join(page.rpartition("\n")[0] for page in pages) == whole


def test_a_cue_far_from_the_page_holds(run):
    text = "token hunter2Zq81\n" + customers(40_000) + "password=hunter2Zq81\n"
    _, first, row = seen(run, text, reading(end_line=1), reading(start_line=-2, end_line=-2))
    assert re.match(r"token \[SECRET_\w+\]\n", first)
    assert re.match(r"Ana,\[PHONE_\w+\],\[EMAIL_\w+\]\n", row)


def test_a_value_that_is_learned_later_is_hidden_and_cannot_be_probed(run):
    text = FILLER * 2000 + "use hunter2Zq81 here\n" + FILLER * 2000
    line, config = (
        reading(start_line=2001, end_line=2001),
        returning("password=hunter2Zq81", "config"),
    )
    probes = [reading(search=guess) for guess in ("hunter2Z", "hunter2X", "SECRET_")]
    _, _, cued, page, right, wrong, found = seen(
        run, text, reading(end_line=1), tool_call("config"), line, *probes, tools=[config]
    )
    placeholder = cued.removeprefix("password=")
    assert page.startswith(f"use {placeholder} here\n")
    assert right == wrong == "\n[no match; end]"
    assert found.startswith(f"2001:use {placeholder} here\n")


def test_a_search_finds_coloured_text_as_a_preview_or_a_page_shows_it(run):
    line = "\x1b[31mFAILED\x1b[0m t.py::\x1b[1mtest_a\x1b[0m for ana@corp.org\x1b[0m!\n"
    searches = ["FAILED t.py::test_a for [EMAIL_", "]!", "[1mtest_a", "test_b"]
    text = FILLER * 2000 + line + FILLER
    _, *found, missed = seen(run, text, *(reading(search=one) for one in searches))
    assert all(page.startswith("2001:\x1b[31mFAILED") and "corp" not in page for page in found)
    assert missed.startswith("\n[no match")


@pytest.mark.parametrize("seed", range(20))
def test_colours_change_no_match(tmp_path, seed):
    draw, store = random.Random(seed), OutputStore(tmp_path)
    pieces = ["a", "b", "é", " ", "\n", "\x1b[0m", "\x1b[1;31m", "\x1b]0;x\x07"]
    coloured = "".join(draw.choices(pieces, k=300)) + "a\n"
    refs = store.put(coloured), store.put(re.sub(r"\x1b.*?[m\x07]", "", coloured))
    for pattern in ("ab", "^a", "é$", "^$", "a*", r"\bb"):
        pages = [store.search(ref, pattern, regex=True).text for ref in refs]
        one, other = (re.findall(r"(?m)^\d+", page) for page in pages)
        assert one == other


def test_values_whose_ids_collide_keep_placeholders_of_their_own(run, ran):
    """Among 300,000 ids of eight symbols, some thirteen pairs are equal."""
    addresses, chosen = [f"u{n}@corp.org" for n in range(300_000)], {}

    @tool
    def send(to: str) -> str:
        """Pretends to send."""
        ran.append(to)
        return "sent"

    class Colliding(ToolOutputMiddleware):
        def preview(self, text, max_chars):
            lines = text.splitlines()
            assert len(set(lines)) == len(addresses)
            second = max(lines, key=len)
            for placeholder in (second, second[: len("[EMAIL_") + 8] + "]"):
                chosen[lines.index(placeholder)] = placeholder
            return " ".join(chosen.values())

    def read(place):
        return lambda request: reading(start_line=[*chosen][place] + 1)(request)

    then = [lambda _: tool_call("send", to=" ".join(chosen.values())), read(0), read(1)]
    harness = Harness(tool_output=Colliding())
    *_, one, other = seen(run, "\n".join(addresses), *then, harness=harness, tools=[send])
    assert ran == [" ".join(addresses[line] for line in chosen)]
    assert [one.split()[0], other.split()[0]] == [*chosen.values()]


class Counting(SqliteStore):
    """Counts the texts that it hands out."""

    loads = 0

    def __init__(self):
        super().__init__(sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None))

    def batch(self, ops):
        self.loads += sum(getattr(op, "namespace", 0) == TEXTS and len(op) == 3 for op in ops)
        return super().batch(ops)


@pytest.mark.parametrize(("cache_bytes", "scans", "loads"), [(10**8, 1, 1), (10**6, 6, 5)])
def test_an_output_is_searched_and_loaded_once_if_it_fits_in_the_cache(
    run, cache_bytes, scans, loads
):
    text, store, sizes = customers(50_000), Counting(), []

    def detector(text):
        sizes.append(len(text))
        return [(*found.span(), "first_name") for found in re.finditer("Ana", text)]

    harness = Harness(
        pii_redaction={"detectors": [detector], "detector_cache_bytes": 0},
        tool_output=ToolOutputMiddleware(cache_bytes=cache_bytes),
    )
    queries = [{"start_line": 9}, {"start_line": -3}, {"cursor": 10**6}, {"search": "x"}, {}]
    seen(run, text, *(reading(**query) for query in queries), harness=harness, store=store)
    assert (sizes.count(len(text)), store.loads) == (scans, loads)


def open_outputs():
    gc.collect()
    return [one for one in gc.get_objects() if type(one) is OpenOutput]


def test_the_cache_is_bounded_and_has_an_entry_for_each_thread():
    text, before = customers(3000), open_outputs()
    harness = Harness(tool_output=ToolOutputMiddleware(cache_bytes=2_000_000))
    script = [tool_call("fetch"), reading(start_line=9, end_line=9), "done"] * 8
    agent, model = build(script, [returning(text)], [harness], checkpointer=InMemorySaver())
    for name in range(8):
        agent.invoke({"messages": [("user", "go")]}, {"configurable": {"thread_id": name}})
    assert len({request.messages[-1].text for request in model.requests[2::3]}) == 8
    held = [one for one in open_outputs() if one not in before]
    assert len(held) > 1
    assert sum(one.memory for one in held) <= 2_000_000


@pytest.mark.parametrize("is_read_first", [False, True])
@pytest.mark.parametrize("kind", ["directory", "memory", "sqlite", "files", "other backend"])
def test_a_changed_text_is_reported(run, tmp_path, kind, is_read_first):
    store = Counting() if kind == "sqlite" else InMemoryStore()
    options = {
        "directory": {"directory": tmp_path},
        "files": {"backend": FilesystemBackend(root_dir=tmp_path, virtual_mode=True)},
        "other backend": {"backend": StoreBackend(store=store, namespace=lambda _: ("files",))},
    }.get(kind, {})

    def change_then_read(request):
        for path in tmp_path.rglob("out_*"):
            path.write_text(path.read_text().replace("nothing", "NOTHING"))
        for item in store.search((), limit=99):
            changed = {k: v.upper() for k, v in item.value.items() if k in ("text", "content")}
            store.put(item.namespace, item.key, item.value | changed)
        return reading(start_line=2)(request)

    harness = Harness(tool_output=ToolOutputMiddleware(**options))
    then = [reading(end_line=1)] * is_read_first + [change_then_read]
    assert "is corrupt" in seen(run, FILLER * 2000, *then, harness=harness, store=store)[-1]


def test_a_large_text_in_a_database_is_checked_every_few_pages(run):
    store = Counting()

    def change_then_read(request):
        store.put(TEXTS, last_ref(request), {"version": 1, "text": "changed"})
        return reading(end_line=2)(request)

    then = [reading(end_line=1), change_then_read, reading(end_line=3), reading(end_line=4)]
    *pages, last = seen(run, FILLER * 20_000, *then, store=store)[1:]
    assert all(page.startswith(FILLER) for page in pages)
    assert "is corrupt" in last


def test_a_thread_goes_on_with_the_same_placeholders_on_another_worker(run):
    saver, line = InMemorySaver(), reading(start_line=5000, end_line=5000)
    _, warm = seen(run, customers(9000), line, checkpointer=saver)
    agent, _ = build([line, "done"], [returning("")], [Harness()], checkpointer=saver)
    assert results(run(agent, "again", THREAD))[-1].text == warm


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_copy_and_a_forked_process_read_without_the_cache(tmp_path):
    store = OutputStore(tmp_path)
    ref = store.put("a\nb\n")
    assert store.read(ref, start_line=2).text == copy.deepcopy(store).read(ref, start_line=2).text
    with store._open._outputs._lock:
        if (child := os.fork()) == 0:
            os._exit(store.read(ref, start_line=2).text != "b\n")
    assert os.waitpid(child, 0)[1] == 0
