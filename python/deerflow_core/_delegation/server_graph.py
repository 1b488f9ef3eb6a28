"""The graph that a spec with `graph_id` names, and the connections to its server."""

import asyncio
import os
import ssl
import sys
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache, partial
from typing import Any

import httpx
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk.client import LangGraphClient, get_client

NOT_FOUND = 404
_API_KEY = "x-api-key"
_PREFIXES = ("LANGGRAPH", "LANGSMITH", "LANGCHAIN")
# A header's value, or a word of it, that is shorter than this is not taken for a secret.
_SHORTEST_SECRET = 6


class ServerError(Exception):
    """A request to a server has failed. The text has no address, header or key.

    Attributes:
        status: The HTTP status, if the server has answered.
        is_unsure: Whether the server may have done what was asked all the same.
    """

    def __init__(self, text: str, status: int | None = None, *, is_unsure: bool = False) -> None:
        super().__init__(text)
        self.status, self.is_unsure = status, is_unsure


class ServerGraph(RemoteGraph):
    """It has only async clients, since no other kind reaches the server that we run in."""

    def __init__(
        self,
        graph_id: str,
        *,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        webhook: str | None = None,
        update_strategy: str = "interrupt",
    ) -> None:
        super().__init__(graph_id)
        self.url, self.webhook, self.update_strategy = url, webhook, update_strategy
        self._headers = {name.lower(): value for name, value in (headers or {}).items()}
        self._secrets = set(self._headers.values())
        # By thread, since the event loops of two threads cannot share a pool of connections.
        self._clients: dict[int, LangGraphClient] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        options = {name: getattr(self, name) for name in ("url", "webhook", "update_strategy")}
        return partial(ServerGraph, headers=self._headers, **options), (self.assistant_id,)

    @property
    def client(self) -> LangGraphClient | None:
        """The one that `connect` has made for this thread."""
        return self._clients.get(threading.get_ident())

    @client.setter
    def client(self, _: object) -> None:
        """`RemoteGraph` sets it to `None`."""

    async def connect(self) -> LangGraphClient:
        if (client := self.client) is None:
            client = await asyncio.to_thread(self._new_client)  # It reads certificates.
            self._clients[threading.get_ident()] = client
        return client

    @asynccontextmanager
    async def session(self, seconds: float) -> AsyncIterator[LangGraphClient]:
        """Gives the requests in the block that long together. Any failure is a `ServerError`."""
        try:
            client = await self.connect()
            async with asyncio.timeout(seconds):
                yield client
        except Exception as error:
            raise self.explained(error) from None

    def explained(self, error: Exception) -> ServerError:
        if isinstance(error, ServerError):
            return error
        if isinstance(error, httpx.HTTPStatusError):
            status = error.response.status_code
            # Only the SDK's own errors have a text without the address.
            said = self.without_secrets(getattr(error, "message", error.response.reason_phrase))
            text = f"The server answered {status}: {said:.500}"
            return ServerError(text, status, is_unsure=error.response.is_server_error)
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            return ServerError("The server could not be reached.")
        if isinstance(error, TimeoutError | httpx.TransportError):
            return ServerError("The server did not answer.", is_unsure=True)
        return ServerError(self.without_secrets(f"{type(error).__name__}: {error}"))

    def without_secrets(self, text: str) -> str:
        """A server may quote the credentials that it has refused."""
        words = {word for secret in list(self._secrets) for word in secret.split()}
        for word in sorted(words, key=len, reverse=True):
            if len(word) >= _SHORTEST_SECRET:
                text = text.replace(word, "[withheld]")
        return text

    def _new_client(self) -> LangGraphClient:
        if self.url is None and "langgraph_api" not in sys.modules:
            raise ServerError("Its spec has no url, and this agent is not on LangGraph Server.")
        # These defaults are those of Deep Agents and of the SDK.
        keys = (os.environ.get(f"{prefix}_API_KEY", "").strip("\"' \r\n") for prefix in _PREFIXES)
        headers = {"x-auth-scheme": "langsmith", **self._headers}
        key = headers.pop(_API_KEY, None) or next(filter(None, keys), None)
        if self.url is None:
            return get_client(headers=headers, api_key=key)
        url = httpx.URL(self.url)
        self._secrets |= {key or "", url.password}
        # The SDK's own transport tries a refused connection again for many seconds, and keeps idle
        # ones, which are of no use once `asyncio.run` has closed their loop.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        return LangGraphClient(
            httpx.AsyncClient(
                base_url=url.copy_with(userinfo=b""),  # httpx logs the address of each request.
                auth=(url.username, url.password) if url.userinfo else None,
                headers=headers | ({_API_KEY: key} if key else {}),
                timeout=httpx.Timeout(300, connect=5),
                transport=httpx.AsyncHTTPTransport(verify=_certificates(), limits=limits),
            )
        )


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them is slow, and a graph factory makes its specs anew for each run."""
    return httpx.create_ssl_context()
