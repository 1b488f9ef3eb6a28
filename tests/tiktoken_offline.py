"""OpenAI's tiktoken without the network.

Its vocabulary file is written out again from the one compiled into the extension, and accepted only
if it has the SHA-256 that tiktoken expects of the download.
"""

import base64
import functools
import hashlib
from unittest import mock

import tiktoken
from tiktoken_ext import openai_public

from deerflow_core import TokenCounter


@functools.cache
def reference(name):
    def load(_url, expected_hash):
        ranks = {token: rank for rank, token in enumerate(TokenCounter(name)._vocabulary())}
        file = b"".join(b"%s %d\n" % (base64.b64encode(t), rank) for t, rank in ranks.items())
        assert hashlib.sha256(file).hexdigest() == expected_hash
        return ranks

    with mock.patch.object(openai_public, "load_tiktoken_bpe", load):
        return tiktoken.Encoding(**getattr(openai_public, name)())
