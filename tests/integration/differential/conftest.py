from contextlib import ExitStack, closing
from functools import cache

import pytest


@pytest.fixture(scope="package")
def serve():
    """Gives the server for a provider's class. Tests share it, as clients are slow to build."""
    with pytest.MonkeyPatch.context() as patch, ExitStack() as servers:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
            patch.setenv(name, "false")
        for name in ("NO_PROXY", "no_proxy"):
            patch.setenv(name, "127.0.0.1")
        yield cache(lambda api: servers.enter_context(closing(api())))
