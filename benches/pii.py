"""Finding personal data, beside the two fastest packages that do it."""

import inspect
import os
import sys
import time
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import datafog_core
from cpex_pii_filter import PIIDetectorRust
from timing import Row, best, show

from deerflow_core import Redactor

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from pii_cases import development, records

# Below the size at which we use a second core.
SIZE = 200_000
CPEX_TYPES = ("ssn", "credit_card", "email", "phone", "ip_address")


def measure() -> list[Row]:
    redactor = Redactor()
    cpex = PIIDetectorRust({f"detect_{name}": True for name in CPEX_TYPES})
    peers = {"datafog-core": datafog_core.scan, "cpex-pii-filter": cpex.detect}
    labelled = records(development, 20)
    messages = [text for text, _ in labelled]
    dense = "\n".join(messages)
    # Other characters send the peer down a far slower path.
    prose = "\n".join(topics.values()).encode("ascii", "ignore").decode()[: SIZE - 10_000]
    code = (inspect.getsource(inspect) + Path(os.__file__).with_name("typing.py").read_text())[
        :SIZE
    ]
    figures = "\n".join(f"{i},{i * 7919 % 10**6},{i * 0.37:.2f},{17**7 + i}" for i in range(7000))

    agreed = sum([(s.start, s.end, s.type) for s in redactor.find(t)] == x for t, x in labelled)
    assert agreed >= 0.98 * len(labelled)
    assert not any(redactor.find(text) for text in (prose, figures))
    assert not cpex.detect(prose)

    rows = []
    for case, text, peer in [
        ("dense text", dense, "datafog-core"),
        ("clean prose", prose, "cpex-pii-filter"),
        ("clean code", code, "cpex-pii-filter"),
        ("a table of figures", figures, "cpex-pii-filter"),
    ]:
        ours, theirs = best(partial(redactor.find, text), partial(peers[peer], text), rounds=15)
        note = f"{len(text.encode()) / ours / 1e6:.0f} MB/s"
        rows.append(Row("pii", f"find, {case}", ours, peer, theirs, note))

    ours, theirs = best(
        lambda: [redactor.find(text) for text in messages],
        lambda: [datafog_core.scan(text) for text in messages],
    )
    rows.append(Row("pii", f"find, {len(messages)} messages", ours, "datafog-core", theirs))

    batch = [dense[: SIZE // 10]] * 400
    ours, theirs = best(
        lambda: redactor.redact_many(batch),
        lambda: [redactor.redact(text) for text in batch],
        clock=time.perf_counter,
    )
    note = f"wall time, {os.cpu_count()} cores"
    rows.append(Row("pii", "redact_many, 8 MB", ours, "our redact, in a loop", theirs, note))
    return rows


if __name__ == "__main__":
    show(measure())
