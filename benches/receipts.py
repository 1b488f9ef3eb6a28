"""Receipts beside the same work done with hashlib, hmac and json. No package keeps such a chain.

An argument sets the size of the ledger to verify, such as 1000000.
"""

import hashlib
import hmac
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from timing import Row, best, show

from deerflow_core import ReceiptLedger
from deerflow_core._native import ReceiptSigner

PIECE = "Receipts"
PEER = "standard library"
KEY = bytes(range(32))
ARGS = {"path": "src/main.py", "limit": 200}
SIGNER = ReceiptSigner(KEY)
KEY_ID = hmac.digest(KEY, b"key", "sha256").hex()[:8]
compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
canonical = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, sort_keys=True).encode


def close(output: str, id: str | None = None) -> str:
    data = output.encode()
    fields = {
        "id": id or f"r{os.urandom(5).hex()}",
        "agent": "lead",
        "tool_name": "read_file",
        "tool_call_id": "",
        "status": "success",
        "started_us": 0,
        "duration_us": 0,
        "args_sha256": hashlib.sha256(canonical(ARGS).encode()).hexdigest(),
        "output_sha256": hashlib.sha256(data).hexdigest(),
        "output_bytes": len(data),
        "key_id": KEY_ID,
    }
    body = compact(fields)
    digest = hmac.digest(KEY, b"receipt" + body.encode(), "sha256").hex()
    return f'{body[:-1]},"digest":"{digest}"}}'


def verify(path: Path) -> str:
    link = bytes(32)
    with path.open("rb") as file:
        next(file)
        for line in file:
            receipt = json.loads(line)
            body = line[: line.rindex(b',"digest"')]
            digest = hmac.digest(KEY, b"receipt" + body + b"}", "sha256")
            link = hmac.digest(KEY, b"link" + link + digest, "sha256")
            assert (digest.hex(), link.hex()) == (receipt["digest"], receipt["link"])
    return link.hex()


def closing(case: str, output: str, calls: int) -> Row:
    assert SIGNER.close("read_file", ARGS, output, id="r1") == close(output, "r1")
    ours, theirs = best(
        lambda: [SIGNER.close("read_file", ARGS, output) for _ in range(calls)],
        lambda: [close(output) for _ in range(calls)],
    )
    return Row(PIECE, case, ours / calls, PEER, theirs / calls, "hashed and signed")


def verifying(count: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ledger.jsonl")
        lines = [SIGNER.close("read_file", ARGS, "ok") for _ in range(count)]
        ledger = ReceiptLedger._from_state(lines, [], KEY)
        ledger.export(path)
        head = ledger.head
        del lines, ledger
        start = time.perf_counter()
        (ours,) = best(lambda: ReceiptLedger.load(path, KEY).verify(), rounds=1)
        wall = time.perf_counter() - start
        heads = []
        (theirs,) = best(lambda: heads.append(verify(path)), rounds=1)
        assert heads == [head]
    case = f"load and verify {count:,}"
    return Row(PIECE, case, ours, PEER, theirs, f"{wall:.2f} s of wall time on all cores")


def measure(receipts: int = 250_000) -> list[Row]:
    large = "x" * 10_000_000
    data = large.encode()
    ours, theirs = best(lambda: SIGNER.close("t", ARGS, large), lambda: hashlib.sha256(data))
    return [
        closing("a 200-byte output", "x" * 200, 10_000),
        closing("a 10 KB output", "x" * 10_000, 1_000),
        Row(PIECE, "a 10 MB output", ours, "hashlib.sha256 alone", theirs, "bound by SHA-256"),
        verifying(receipts),
    ]


if __name__ == "__main__":
    show(measure(*map(int, sys.argv[1:])))
