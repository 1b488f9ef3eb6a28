"""`deerflow-core receipts`: shows or verifies an exported ledger."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

from deerflow_core import _native
from deerflow_core._cli._files import complain
from deerflow_core._engines.output import OutputStore
from deerflow_core._engines.receipts import ReceiptLedger
from deerflow_core._errors import ConfigError, LedgerError, OutputError
from deerflow_core._support.words import counted

_KEY_VARIABLE = "DEERFLOW_RECEIPT_KEY"
_NOT_VERIFIED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    show = actions.add_parser("show", help="print the receipts as a table")
    verify = actions.add_parser("verify", help="exit with 1 if the ledger was altered")
    for action in (show, verify):
        action.add_argument("file", metavar="FILE", help="written by ReceiptLedger.export")
        action.add_argument(
            "--key-file", metavar="PATH", help=f"the signing key; default: ${_KEY_VARIABLE}"
        )
    verify.add_argument("--outputs", metavar="DIR", help="also check the outputs stored here")
    verify.add_argument("--head", metavar="HEX", help="the head that the ledger must have")


def run(arguments: argparse.Namespace) -> int:
    ledger, signed = _load(arguments.file, arguments.key_file)
    if arguments.action == "show":
        print(ledger)
        try:
            ledger.verify()
        except LedgerError as error:
            _not_verified(str(error))
        return 0

    if arguments.outputs is not None and not Path(arguments.outputs).is_dir():
        raise ConfigError(f"--outputs {arguments.outputs} is not a directory")
    try:
        ledger.verify()
    except LedgerError as error:
        hint = f" (set {_KEY_VARIABLE} or use --key-file)" if "no key" in str(error) else ""
        return _not_verified(f"{error}{hint}")
    if arguments.head is not None and arguments.head.strip().lower() != ledger.head:
        return _not_verified(f"the ledger's head is {ledger.head}, not the one given")
    summary = f"ok: {counted(len(ledger), 'receipt')}, {'signed' if signed else 'unsigned'}"
    if arguments.outputs is not None:
        results = list(_check_outputs(ledger, OutputStore(arguments.outputs)))
        if statuses := [_not_verified(problem) for problem in results if problem]:
            return statuses[0]
        summary += f", {counted(len(results), 'stored output')}"
    print(f"{summary}, head {ledger.head}")
    return 0


def _load(path: str, key_file: str | None) -> tuple[ReceiptLedger, bool]:
    if key_file is None:
        key = os.fsencode(os.environ.get(_KEY_VARIABLE, ""))
        return ReceiptLedger.load(path, key or None), bool(key)
    exact = Path(key_file).read_bytes()
    # An editor adds a line end to a key, but a random key may end in those bytes too. So the key
    # is trimmed only if it does not match the fingerprint in the ledger's header as it is.
    trimmed = exact.removeprefix(b"\xef\xbb\xbf").removesuffix(b"\n").removesuffix(b"\r")
    ledger = ReceiptLedger.load(path, exact)
    if trimmed != exact and not ledger._ledger.key_fits:
        ledger._open(ledger._source, trimmed)
    return ledger, True


def _check_outputs(ledger: ReceiptLedger, store: OutputStore) -> Iterator[str | None]:
    """For each receipt with a stored output, what is wrong with that output, if anything."""
    for index, receipt in enumerate(ledger):
        if receipt.output_ref is None:
            continue
        name = f"receipt {index} ({receipt.id})"
        try:
            found = _native.output_sha256(store.get(receipt.output_ref))
        except OutputError as error:
            yield f"{name}: {error}"
        else:
            same = found == (receipt.output_sha256, receipt.output_bytes)
            yield None if same else f"{name}: output {receipt.output_ref} does not match its hash"


def _not_verified(problem: str) -> int:
    complain(f"not verified: {problem}")
    return _NOT_VERIFIED
