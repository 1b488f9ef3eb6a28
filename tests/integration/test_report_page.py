"""The report's page, laid out by Chromium and measured from a page around it."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from deerflow_core import RunReport
from report_samples import HOSTILE, with_many_tasks

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PROBE = """
<pre id="found"></pre>
<script>
onload = () => {
  const found = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const view = frame.contentWindow, page = view.document;
    const all = (selector) => [...page.querySelectorAll(selector)];
    const styleOf = (element) => {
      const style = view.getComputedStyle(element);
      return [...style].map((name) => style.getPropertyValue(name)).join();
    };
    const root = page.querySelector(".deerflow-report");
    found[frame.name] = {
      active: all("script, img, link, iframe, a").length,
      fetched: view.performance.getEntriesByType("resource").length,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      height: root?.offsetHeight,
      colour: root && view.getComputedStyle(root.querySelector("td")).color,
      text: root?.textContent,
      host: all("#host, #host *").map(styleOf),
      bars: all("summary .df-track").map((track) => {
        const whole = track.getBoundingClientRect(), bar = track.firstChild.getBoundingClientRect();
        return [bar.left - whole.left, bar.right - whole.left, whole.width];
      }),
    };
  }
  document.getElementById("found").textContent = JSON.stringify(found);
};
</script>
"""
NOTEBOOK = """<!doctype html><body style="color: rgb(1, 2, 3)"><div id="host"><h1>a</h1><h2>b</h2>
<p><code>c</code><b>d</b><i>e</i></p><table><tr><th>f<tr><td>g</table>
<details><summary><span>h</span></summary><div>i</div></details></div>"""


def report(change=lambda state: state):
    state = json.loads((Path(__file__).parents[1] / "fixtures/report-v1-state.json").read_text())
    return RunReport.from_state(change(state))


def hostile(state):
    state["deerflow_run"]["tasks"][1] |= dict.fromkeys(
        ("agent", "description", "error"), HOSTILE + "W" * 300
    )
    return state


def measure(folder, pages, *flags):
    names = ("chromium", "chromium-browser", "google-chrome")
    browser = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    assert browser, "Install Chromium, or set CHROMIUM to its path."
    frames = (
        f'<iframe name="{name}" width="{width}" height="800" srcdoc="{html.escape(page)}"></iframe>'
        for name, (page, width) in pages.items()
    )
    (folder / "probe.html").write_text(f"<!doctype html>{''.join(frames)}{PROBE}")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *FLAGS, *as_root, *flags, f"--user-data-dir={folder / 'profile'}"]
    done = subprocess.run(
        [*command, "--dump-dom", (folder / "probe.html").as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=100,
        check=True,
    )
    return json.loads(html.unescape(re.search(r'(?s)<pre id="found">(.*?)</pre>', done.stdout)[1]))


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    pages = {
        "page": (report().to_html(), 1200),
        "phone": (report(hostile).to_html(), 380),
        "many": (report(lambda state: with_many_tasks(state, 1000)).to_html(), 1200),
        "bare": (NOTEBOOK, 900),
        "notebook": (NOTEBOOK + report(hostile)._repr_html_(), 900),
    }
    return measure(tmp_path_factory.mktemp("light"), pages, "--hide-scrollbars")


def test_nothing_runs_is_fetched_or_spills_over(found):
    for page in found.values():
        assert (page["active"], page["fetched"], page["overflow"]) == (0, 0, 0)
    assert "<script>alert(1)</script>" in found["notebook"]["text"]


def test_bars_stand_where_the_tasks_ran(found):
    run = report()
    spans = [(run.started_at, run.duration), *((t.started_at, t.duration) for t in run.tasks)]
    for (start, duration), (left, right, width) in zip(spans, found["page"]["bars"], strict=True):
        assert left == pytest.approx((start - run.started_at) / run.duration * width, abs=1)
        assert right - left == pytest.approx(duration / run.duration * width, abs=1)


def test_a_thousand_tasks_are_all_visible_on_a_short_page(found):
    bars = found["many"]["bars"]
    assert len(bars) == 1001
    assert all(left >= 0 and left + 2.9 <= right <= width + 1 for left, right, width in bars)
    assert found["many"]["height"] < 3000


def test_a_notebook_keeps_its_styles_and_lends_its_colour(found):
    assert found["notebook"]["host"] == found["bare"]["host"] != []
    assert found["notebook"]["colour"] == "rgb(1, 2, 3)"


def test_light_and_dark(found, tmp_path):
    pages = {"page": (report().to_html(), 1200)}
    dark = measure(tmp_path, pages, "--blink-settings=preferredColorScheme=0")
    assert (found["page"]["colour"], dark["page"]["colour"]) == (
        "rgb(0, 0, 0)",
        "rgb(255, 255, 255)",
    )
