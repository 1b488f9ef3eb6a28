"""Versions, counters and code are left alone, and the real values that resemble them are not."""
# ruff: noqa: E501

import json
import random
from itertools import pairwise

import pytest

from deerflow_core import Redactor
from pii_cases import development, later, records

REDACTOR = Redactor()

VERSIONS = [
    "GEM\n  specs:\n    activejob (6.1.7.10)\n      activesupport (= 6.1.7.10)\n      rack (~> 2.2.6.4, >= 2.2.6.2)",
    "-    puma_worker (10.2.0.1)\n+    net-http2 (5.2.4.6)",
    "nvidia_curand_cu12-10.3.5.147-py3-none-manylinux2014_x86_64.whl",
    "lib/log4j2-2.17.1.3.jar lib/ojdbc8-21.9.0.0.jar jruby-complete-9.4.5.0.tar.gz",
    "https://repo.example.org/maven2/org/apache/derby/derby/10.14.2.0/derby-10.14.2.0.jar",
    "/home/ci/.nuget/packages/castle.core/4.4.1.2/lib",
    "[INFO] +- org.apache.derby:derby:jar:10.14.2.0:compile",
    "implementation 'com.oracle.jdbc:ojdbc8:19.3.0.1'",
    "Setting up zlib1g:amd64 (1:1.2.13.1+dfsg-1) ...",
    "Unpacking vulkan-tools (1.3.250.1-2) over (1.3.239.0-1) ...",
    "Get:4 http://deb.example.org stable/main amd64 libtbb12 amd64 12.4.5.8-1ubuntu2 [84 kB]",
    "ii  libvulkan1:amd64   1.3.239.0-1   amd64   Vulkan loader",
    "imagemagick/stable,now 8:6.9.11.60+dfsg-1.6 amd64 [installed]",
    "  Installed: 1.3.239.0-1\n  Candidate: 1.3.250.1-1",
    "ImageMagick-6.9.12.93-1.el9.x86_64",
    "Package       Version\n------------- --------\nnumpy         1.26.4\npandas-stubs  2.1.4.231\nshapely-extra 4.8.0.76",
    "Successfully installed nvidia-cufft-cu12-11.2.1.3 opencv-python-4.9.0.80",
    "Requirement already satisfied: cv in ./site (4.9.0.80)",
    "cuda-nvcc    12.4.131    0\ncusolver     11.6.1.9    h99ab3db_1",
    "  - cusparse=12.3.1.170=he02047a_2",
    '├── left-pad@1.3.0.1\n@acme/ui@2.4.0.7\n"grid": "^3.1.0.2"',
    "status unpacked alsa-topology-conf:all 1.2.5.1-2",
    "Installing Castle.Core 4.4.1.2.",
    '[assembly: AssemblyFileVersion("2.3.1.7")] System.Web, Version=10.0.0.0, Culture=neutral',
    '<bindingRedirect oldVersion="0.0.0.0-13.0.0.0" newVersion="13.0.0.0"/>',
    "## [2.4.1.3] - 2025-02-01\n## Rails 7.0.4.3 (March 13)\n2.4.1.2 (2025-01-09)",
    "vulkan-loader (1.3.239.0-1) unstable; urgency=medium",
    "Bumps rack from 2.2.6.2 to 2.2.6.4.",
    "Mozilla/5.0 Chrome/124.0.0.0 Safari/537.36 Edg/124.0.0.0 OPR/109.0.0.0",
    'ObjectIdentifier::new("2.5.13.22"), OID_SCHEME = "1.3.133.16"',
    "3.2.1.4 Scope of the grant\n4.1.2.6.  Subject\nSee RFC 5280, 4.2.1.9.",
    '<path d="M3.5 2.3.4.2 2.6.6z"/>',
    "18.6 4.35-21.8 20.7-3.1 15.9-15 38.6-14.3 2.5-1.5 38.9.8.3 12.2-14.68",
]
ADDRESSES = [
    "PING gateway (10.0.0.1) 56(84) bytes of data.",
    " 3  edge (4.15.2.9)  1.2 ms",
    "    router (10.0.0.1) at the office",
    "the server (3.8.14.2) is down",
    "ssh root@3.8.14.2",
    "3.8.14.2 bastion",
    '3.8.14.2 - - [12/Mar/2026] "GET /packages HTTP/1.1"',
    "pip install --index-url http://3.8.14.2/simple tool",
    "Installing the agent on host 3.8.14.2",
    "Installing the agent on 10.0.0.7",
    "scan 3.8.14.2-40",
    "scan (3.8.14.2-40)",
    "https://3.8.14.2.nip.io",
    "3.8.14.2.log",
    "web-1   Ready   3.8.14.2",
    "db:primary:10.0.0.7",
    "1 0.000000 0.000112 0.000305 0.000512 0.000771 0.001002 3.8.14.2",
    "library   10.0.0.7",
    "nameserver 8.8.8.8",
]
COUNTERS = [
    "max_idle_ns: 19112604467",
    "clocksource: tsc: mask: 0xffff max_cycles: 0x1e, max_idle_ns: 13812345678 ns",
    "pgfault 13812345678\nnr_dirtied 15912345678\nctxt 18612345678\nrchar: 17712345678",
    "se.sum_exec_runtime          :     13812345678",
    "VmallocTotal:   13812345678 kB",
    "cpu  4705 356 13812345678 3699 23",
    "  eth0: 13812345678 9182736    0    0    0",
    "     13812345678      cycles\n     15912345678      instructions",
    "-rw-r--r-- 1 ci ci 13812345678 Mar  3 10:12 dump.bin",
    "13812345678\t./data",
    "#define HASH_PRIME 13812345677\nconst seedValue = 15912345678;",
    "17179869183 16106127360 15000000000",
    '{"id": 13812345678, "trace_id": "15912345678", "heapUsed": 18612345678}',
    "https://ci.example.org/actions/runs/13812345678/job/15912345678",
    "iface,rx_packets\neth0,13812345678",
    '{"dial_timeout": 3000000000, "lifetime": 2592000000000000}',
    "[0, 15024075324038053888, 13877787807], (4951948911778577463, 2037035976334486086)",
    "const POW5: [u64; 2] = [\n    18122464886584070891,\n    4044404959645932768,\n];",
    "intr 9 512 256 1024 0\n512 256 1024 12 7",
    'check_call(["truncate", "-s", "5368709120", name])',
    '{"text": "the build produced 2345678901 in all"}',
    "--ring: oklch(0.58 0.18 255); --text-lg--line-height:calc(1.75 / 1.125)",
    '<text x="0">Start</text><g transform="rotate(0 185.5 35.5)">',
    'path.write_text("0123456789"); encode(+2147483647); a = +4294967296',
    "KQU(11654136407300274693), KQU( 4517795492388641109),",
    "US\t+404251-0740023\tAmerica/New_York",
]
PHONES = [
    "13812345678",
    "张伟 13812345678",
    "Wei: 13812345678",
    "zhang wei 13812345678",
    "ZhangWei 13812345678",
    "7 13812345678 34",
    "7,13812345678,34,100",
    "call me next time, max 13812345678",
    "user_id=13812345678",
    "backup_phone=13812345678",
    "contact_info: 13812345678",
    '{"emergency_line": 13812345678}',
    '{"field_value": "13812345678"}',
    "13812345678 May Chen",
    "id  n  tel          a  b\n1   2  13812345678  3  4",
]
CODE = [
    "y = x@self.weight + self.bias",
    "h = x@self.fc\nq = x@self.wq\nout = hidden@self.proj",
    "a@b.T, q@k.mT, x@layer.weight.T",
    "scores = q@k.transpose(-2, -1)",
    "att = query@keys.swapaxes(1, 2)",
    "x@w.to(device); pts@np.linalg.inv(m); rot@cam.pose[:3]",
    "return x@params.head",
    "hidden@cell.weight_hh and self.basis@other.basis and X.T@frame.target_col",
    "+@app.route('/')\n12@pytest.mark.parametrize('a', b)",
    "y = feats@model.fc\nz = x@self.net(h)\nhidden@self.lm_head.weight",
    "Ciphers aes256-gcm@openssh.com,curve25519-sha256@libssh.org",
    'ssh "$CI_USER@ci.acme.io"',
    "wasi-cli@0.2.0.wasm next@14.1.0-canary.final",
]
EMAILS = [
    "ana@acme.photography",
    "jo@smith.plumbing",
    "ana@corp.local",
    "ana@gmail.con",
    "a@b.co",
    "j@x.nl",
    "editor@self.com",
    "ana@self.nl",
    "ana@acme.com.mt",
    "ana@163.com",
    "jo@ab.agency",
    "djm@openssh.com",
    "_ana@acme.io",
]


def found(text, **options):
    return [(text[s.start : s.end], s.type) for s in REDACTOR.find(text, **options)]


@pytest.mark.parametrize("text", [*VERSIONS, *COUNTERS, *CODE])
def test_what_only_resembles_a_value_is_left_alone(text):
    assert found(text) == []
    assert found(json.dumps({"output": "$ run\n" + text}, ensure_ascii=False)) == []


@pytest.mark.parametrize("text", ADDRESSES)
def test_an_address_with_low_numbers_is_found(text):
    assert [kind for _, kind in found(text)] == ["ip"]


@pytest.mark.parametrize("text", PHONES)
def test_a_bare_mobile_number_is_found(text):
    assert found(text) == [("13812345678", "phone")]


@pytest.mark.parametrize(
    "form",
    ["{}", "7 {}", "{} 650 555 0199", "tel {} 9 17", "text me at {} 9 17", "{}, 650 555 0199"],
)
def test_a_spaced_number_is_found_beside_other_numbers(form):
    assert found(form.format("415 555 0132"))[0] == ("415 555 0132", "phone")


def test_long_cards_in_a_list_are_found():
    cards = ["6205500000000000004", "6221260000000000001"]
    assert found(", ".join(cards)) == [(card, "credit_card") for card in cards]


@pytest.mark.parametrize("escape", ["\\u4e00", "\\u4e2d", "\\u53f7.", "\\n", "\x1b[1;31m"])
def test_a_number_is_found_after_an_escape_at_any_offset(escape):
    """The text is searched in blocks, whose edges must not show."""
    for padding in range(130):
        text = f"{'x' * padding} {escape}13812345678 at 12:30:45 from 2001:db8::12:30"
        assert found(text) == [("13812345678", "phone"), ("2001:db8::12:30", "ip")]


def test_an_outer_key_can_name_an_id():
    assert found("13812345678", key="trace_id") == []
    assert found("13812345678", key="user_id") == [("13812345678", "phone")]


@pytest.mark.parametrize("address", EMAILS)
def test_an_unusual_address_is_found(address):
    for form in ("{}", "Write to {}.", 'to = "{}"', "Ana ({})"):
        assert found(form.format(address)) == [(address, "email")]


@pytest.mark.parametrize(
    "form", ["_{}_", "__{}__", "*{}*", "**_{}_**", "_{}._", "_{} is mine_", "~~{}~~"]
)
def test_emphasis_is_no_part_of_an_address(form):
    assert found(form.format("ana_b@acme.io")) == [("ana_b@acme.io", "email")]


@pytest.mark.parametrize(
    ("line", "credited"),
    [
        ("# Copyright (c) 2024 Ana Lima <{}>", True),
        (" * @author Ana Lima <{}>", True),
        ('authors = ["Ana Lima <{}>"]', True),
        ("Author: Ana Lima <{}>", False),
        ("Copyright 2024 Acme\nSend it to {}", False),
        ("Ask {} about the copyright", False),
    ],
)
def test_credited_authors_can_be_allowed(line, credited):
    text = line.format("ana@acme.io")
    assert (Redactor(allow_authors=True).redact(text) == text) == credited
    assert found(text) == [("ana@acme.io", "email")]


def test_a_stream_gives_the_same_verdicts():
    rng = random.Random(1)
    cases = [*VERSIONS, *ADDRESSES, *COUNTERS, *PHONES, *CODE, *EMAILS, "_ana@acme.io is mine_"]
    for separator in ("\n", " ", "\\n"):
        text = separator.join([*rng.sample(cases, len(cases)), figures(rng, 60)])
        stream, cuts = REDACTOR.stream(), sorted(rng.sample(range(len(text)), len(text) // 9))
        pieces = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
        assert "".join(map(stream.feed, pieces)) + stream.finish() == REDACTOR.redact(text)


def figures(rng, rows):
    return "".join(
        f"{rng.randrange(10**8)},{rng.uniform(-99, 99):.4f},12:{rng.randrange(10, 60)}:07\n"
        for _ in range(rows)
    )


@pytest.mark.parametrize("templates", [development, later])
def test_a_value_is_found_among_figures(templates):
    """Numbers in a long table are dismissed in bulk, which must not change what is found."""
    rng = random.Random(1)
    for text, labels in records(templates, 6):
        for value in (text, *(text[start:end] for start, end, _ in labels)):
            below = f"\n{value}\n"
            table = figures(rng, 30) + below + figures(rng, 5)
            assert found(table) == found(figures(rng, 1) + below)


def test_a_cue_applies_after_many_figures():
    table = figures(random.Random(1), 200)
    assert found(f"{table}tel 030 1234567\n{table}") == [("030 1234567", "phone")]
    rows = "".join(f"{row},0.5,\n" for row in range(200))
    text = f"{table}n,share,phone\n{rows}7,0.5,030 1234567\n{rows}"
    assert found(text) == [("030 1234567", "phone")]


def test_the_end_of_a_uuid_is_no_account():
    assert found("task_id: 190e6f4a-ad61-5b28-a18e-d2a937796a48") == []
    assert found("pay to ad61-5b28-a18e-d2a937796a48") != []
