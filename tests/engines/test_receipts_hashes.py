import hashlib
import json
import random
import struct
import threading
from decimal import Decimal

import pytest

from deerflow_core._native import canonical_sha256, deerflow_hashes, output_sha256

CHARS = 'ab"\\/\0\b\t\n\f\r\x1f\x7f\x80é中한\ud7ff\u2028\uffff'


def sha256(text):
    return hashlib.sha256(text.encode()).digest()


def random_value(rng, chars, leaves, depth=0):
    def text():
        return "x" * rng.choice([0, 0, 15, 40]) + "".join(rng.choices(chars, k=rng.randrange(5)))

    kind, size = rng.randrange(4 if depth < 4 else 2), range(rng.randrange(4))
    if kind == 0:
        return text()
    if kind == 1:
        return rng.choice([None, True, False, rng.randrange(-(2**53), 2**53), *leaves])
    values = [random_value(rng, chars, leaves, depth + 1) for _ in size]
    return values if kind == 2 else {text(): value for value in values}


class Broken:
    def __repr__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([1.0, -0.0, 4.50, 2e-3, 1e-7, 1e-6, 1e21], "[1,0,4.5,0.002,1e-7,0.000001,1e+21]"),
        ([1e20, 5e-324, 1424953923781206.25], "[100000000000000000000,5e-324,1424953923781206.2]"),
        # In UTF-16, the emoji comes before U+FB33.
        (
            {"\ufb33": 1, "😀": 2, "ö": 3, "1": 4, "\r": 5},
            '{"\\r":5,"1":4,"ö":3,"😀":2,"\ufb33":1}',
        ),
        ((2**53 + 1, -(2**70)), "[9007199254740993,-1180591620717411303424]"),
        ([1 << 4000], "[0x1" + "0" * 1000 + "]"),
        ([float("nan"), float("inf"), float("-inf")], "[NaN,Infinity,-Infinity]"),
        ("\ud83d\ude00😀", '"\\ud83d\\ude00😀"'),
        ({None: 0, 1: 0, "1": 0}, '{"1":0,1:0,null:0}'),
        (Decimal("1.0"), '<"decimal.Decimal""Decimal(\'1.0\')">'),
        ([Broken()], f'[<"{__name__}.Broken"?>]'),
    ],
    ids=range(10),
)
def test_canonical_forms(value, expected):
    assert canonical_sha256(value) == sha256(expected)


def test_canonical_json_agrees_with_python_where_the_two_coincide():
    rng = random.Random(1)
    for _ in range(3000):
        value = random_value(rng, CHARS, [])
        text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        assert canonical_sha256(value) == sha256(text)


def test_lookalikes_do_not_collide():
    values = [None, "null", float("nan"), "NaN", b"a", "b'a'", {1: 0}, {"1": 0}, {(1,): 0}, {1}]
    values += [2**64, 2**64 + 1, "\ud800", "\ud801", "\ufffd", "\\ud800", True, 1]
    assert len({canonical_sha256(value) for value in values}) == len(values)


def test_cycles_are_marked_and_shared_values_are_not():
    shared, loop = [1], []
    loop += [loop, loop, shared, shared]
    assert canonical_sha256(loop) == sha256("[<cycle>,<cycle>,[1],[1]]")


def test_any_depth_is_hashed_on_a_small_stack():
    value, found = 0, []
    for _ in range(100_000):
        value = [value]
    previous = threading.stack_size(128 * 1024)
    try:
        thread = threading.Thread(target=lambda: found.append(canonical_sha256(value)))
        thread.start()
    finally:
        threading.stack_size(previous)
    thread.join()
    assert found == [sha256("[" * 100_000 + "0" + "]" * 100_000)]


def test_an_output_is_hashed_with_its_surrogates():
    assert output_sha256("é\ud800") == (hashlib.sha256(b"\xc3\xa9\xed\xa0\x80").hexdigest(), 5)


def test_deerflows_vector():
    expected = ("fb0782fb7a8a00c6", "2689367b205c16ce", 2)
    assert deerflow_hashes({"b": "é", "a": 1}, "ok") == expected
    assert deerflow_hashes({"b": "é", "a": 1}, "ok", sha256("ok")) == expected
    assert deerflow_hashes("not a dict", "ok") == deerflow_hashes({}, "ok")


def test_deerflows_hashes_agree_with_json_dumps():
    rng = random.Random(2)
    for _ in range(3000):
        leaves = [*struct.unpack("d", rng.randbytes(8)), 1.0, 1e16, 1e-5, float("-inf"), 10**30]
        leaves += [Decimal("1.5"), b"\xff", (1, 2), {10: 0, 9: 0, -1: 0}, {None: 0}]
        args = {"value": random_value(rng, CHARS + "😀\ud800", leaves)}
        texts = [json.dumps(value, sort_keys=True, default=str) for value in (args, [args])]
        expected = (*(sha256(text).hex()[:16] for text in texts), len(texts[1]))
        assert deerflow_hashes(args, [args]) == expected
