"""Users have files and checkpoints in these formats, so their fixtures must never be edited.

A new version of a format gets a new fixture beside the old one.
"""

import hashlib
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parent / "fixtures"
# In the format of `sha256sum`.
CHECKSUMS = [line.split() for line in (FIXTURES / "SHA256SUMS").read_text().splitlines()]


@pytest.mark.parametrize(("digest", "name"), CHECKSUMS, ids=[name for _, name in CHECKSUMS])
def test_a_stored_format_fixture_is_unchanged(digest, name):
    assert hashlib.sha256((FIXTURES / name).read_bytes()).hexdigest() == digest
