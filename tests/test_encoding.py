import random

import pytest

from deerflow_core._support.encoding import detect_encoding

ASCII = ["a: 1", "x", "ID", "ana@example.org", "030 1234567", '{"k": [1]}', "\n", "\r\n", "\t"]
ASCII += ["+/v8", "# coding: utf-16", '<meta charset="windows-1252">']
WESTERN = [*ASCII, "café", "é", "Größe", "“quoted”", "€5", "año", "–"]
ANY = [*WESTERN, "研究", "今天天气很好", "😀", "Привет", "مرحبا", "\x1b[31m", "\x07\x08", "Ã©"]


def texts(pieces, count=400):
    rng = random.Random(1)
    for _ in range(count):
        yield " ".join(rng.choices(pieces, k=rng.choice([1, 1, 2, 3, 8, 40, 1500])))


def read(data):
    return data.decode(detect_encoding(data)).removeprefix("\ufeff")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_is_believed(encoding):
    for text in ["", *texts(ANY)]:
        assert read(f"\ufeff{text}".encode(encoding)) == text


def test_valid_utf_8_is_never_read_as_anything_else():
    for text in ["", *texts([*ANY, "\0", "\0" * 50], 2000)]:
        assert detect_encoding(text.encode()) == "utf_8", text


def test_fields_that_end_in_nul_are_not_taken_for_utf_16():
    for text in texts(["ab@c.io", "a@b.co", "./a", "id", "ana@example.org"]):
        assert detect_encoding(text.replace(" ", "\0").encode() + b"\0") == "utf_8", text


def test_windows_1252():
    for text in ["b: café", "café", *texts(WESTERN, 2000)]:
        assert read(text.encode("cp1252")) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_mark(encoding):
    starts_in_latin = (f"key: {text}" for text in texts(ANY))
    mostly_latin = (f"研究 {text} end" for text in texts(WESTERN))
    for text in ["key: " + "研究" * 5000, *starts_in_latin, *mostly_latin]:
        assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_the_start_of_a_file_may_end_inside_a_character(encoding):
    text = "key: é研😀究😀é"
    data = text.encode(encoding)
    for length in range(6, len(data)):
        codec = detect_encoding(data[:length], is_partial=True)
        assert data.decode(codec).removeprefix("\ufeff") == text


def test_one_accent_at_the_end_of_a_large_file_decides():
    text = "line of text\n" * 1_000_000 + "café"
    assert detect_encoding(text.encode()) == "utf_8"
    assert detect_encoding(text.encode("cp1252")) == "cp1252"
