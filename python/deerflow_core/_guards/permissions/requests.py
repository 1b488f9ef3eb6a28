"""Works out from a tool's name and arguments what a call would do."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple, get_args
from urllib.parse import unquote, urlsplit

from langchain_core.tools import BaseTool

from deerflow_core._core.commands import ShellTools, argument_schemas, commands_in, joined
from deerflow_core._core.own_tool import TASK_TOOL, OwnTool
from deerflow_core._engines.permissions import PathUse, Request
from deerflow_core._engines.pii import Redactor
from deerflow_core._errors import ConfigError
from deerflow_core._host import known_tools
from deerflow_core._host.known_tools import Root
from deerflow_core._support.shell_names import COMMON_SHELL_TOOLS

ArgumentUse = Literal["read", "write", "delete", "command", "url"]

_COMMON_SHELLS = ShellTools(COMMON_SHELL_TOOLS, None)
# These tools work on their own folder if they are given no path.
_BROWSING = ("LS", "Glob", "Grep")
_TRANSFERS = ("copy", "move")
# What a user's own `read_file` or `write_file` may call its path, as in `target_file`.
_PATH_KEY = re.compile(r"(?i)(path|file|name)s?\Z")
_URL_ARGUMENTS = ("url", "urls", "uri")
_SCHEME = re.compile(r"(?i)\A(?:view-source:)?(?:(?:https?|wss?|ftp):[/\\]*|[a-z][\w+.-]*://|//)")


class Seen(NamedTuple):
    """A tool call, as far as it is known. `tool` is `None` if only its name is."""

    name: str
    tool: Any
    args: Mapping[str, Any]
    """The arguments, with placeholders restored."""
    written: Mapping[str, Any]
    """As the model wrote them."""
    shells: Sequence[ShellTools]
    starts_guarded_agent: bool
    """Whether a sub-agent that a `task` tool starts is under the same policies."""


class Described(NamedTuple):
    request: Request
    root: Root
    directory: str
    """The folder that the call names for its command to start in, or nothing."""


def checked_tool_arguments(given: Any) -> dict[str, dict[str, str]]:
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(isinstance(v, Mapping) for v in given.values()):
        example = "{'save': {'target': 'write'}}"
        raise ConfigError(f"tool_arguments must be like {example}, not {given!r:.200}")
    for name, uses in given.items():
        for argument, use in uses.items():
            if use not in get_args(ArgumentUse):
                choices = ", ".join(get_args(ArgumentUse))
                raise ConfigError(f"tool_arguments: {name}: {argument}: choose from {choices}")
    return {name: dict(uses) for name, uses in given.items()}


def describe(seen: Seen, mapped: Mapping[str, Mapping[str, str]], *, secrets: bool) -> Described:
    """`mapped` has the user's own tools. The call is searched for `secrets` only if asked."""
    # An MCP server's tool is known by its own name.
    name = seen.name.split("__", 2)[-1] if seen.name.startswith("mcp__") else seen.name
    if seen.name in mapped:
        request = _mapped(seen, mapped[seen.name])
    else:
        request = _helper(seen) or _shell(seen, name) or _files(seen, name) or _other(seen, name)
    if secrets and (request.commands or request.hosts):
        request = request._replace(has_secret=_has_secret(seen, request.commands))
    if not (request.commands or request.files):
        return Described(request, Root("real"), "")
    root = known_tools.root_of(name, seen.tool, [path for _, path in request.files])
    folders = _texts(seen.args, known_tools.DIRECTORY_ARGUMENTS if request.commands else ())
    return Described(request, root, next(folders, ""))


def _texts(arguments: Mapping[str, Any], keys: Iterable[str]) -> Iterator[str]:
    for value in map(arguments.get, keys):
        values = value if isinstance(value, list | tuple) else [value]
        yield from (str(one) for one in values if one is not None)


def _commands(arguments: Mapping[str, Any], keys: Iterable[str]) -> list[str]:
    found = commands_in(arguments, [key for key in keys if arguments.get(key) is not None])
    return [one if isinstance(one, str) else joined(one) for one in found]


def _mapped(seen: Seen, uses: Mapping[str, Any]) -> Request:
    def keys(*wanted: str) -> list[str]:
        return [key for key, use in uses.items() if use in wanted]

    for key in uses.keys() - seen.args.keys() if isinstance(seen.tool, BaseTool) else ():
        if (declared := argument_schemas(seen.tool)) and key not in declared:
            raise ConfigError(f"tool_arguments: the tool {seen.name!r} has no {key!r}.")
    hosts, files = _addresses(_texts(seen.args, keys("url")))
    for key in keys("read", "write", "delete"):
        # A tool that is given no path works on its own folder.
        files += [(uses[key], path) for path in list(_texts(seen.args, [key])) or ["."]]
    names = [seen.name, *["Bash"] * bool(keys("command")), *["WebFetch"] * bool(keys("url"))]
    return Request(names, "known", _commands(seen.args, keys("command")), files, hosts)


def _helper(seen: Seen) -> Request | None:
    is_own = isinstance(seen.tool, OwnTool)
    if (is_own or seen.name in (TASK_TOOL, "Task", "Agent")) and "subagent_type" in seen.args:
        kind: Any = "helper" if is_own or seen.starts_guarded_agent else "unknown"
        # A rule for `task` holds for each of our tools that starts a sub-agent.
        names = [*dict.fromkeys([seen.name, *[TASK_TOOL] * is_own, "Agent"])]
        return Request(names, kind, arguments=[str(seen.args["subagent_type"])])
    if is_own or seen.name in known_tools.HELPER_TOOLS:
        return Request([seen.name, known_tools.ALIASES.get(seen.name, seen.name)], "helper")
    return None


def _shell(seen: Seen, name: str) -> Request | None:
    shells = [(shell, seen.name) for shell in seen.shells] + [(_COMMON_SHELLS, name)]
    keys = [shell.likely_keys(known, seen.args) for shell, known in shells if known in shell.names]
    commands = _commands(seen.args, dict.fromkeys(key for some in keys for key in some))
    # A tool of this name that is given no command may be a database's.
    if not keys or (name == "execute" and not commands):
        return None
    is_known = commands or seen.args.get("restart") is True or not any(seen.args.values())
    return Request([seen.name, "Bash"], "known" if is_known else "opaque", commands)


def _files(seen: Seen, name: str) -> Request | None:
    if (tool := known_tools.file_tool(name, seen.args)) is None:
        return None
    # LangChain gives a tool that takes one string its argument under this key.
    paths = list(_texts(seen.args, (*known_tools.PATH_ARGUMENTS, "__arg1")))
    if not paths and "file" in name and tool.alias not in _BROWSING and tool.use not in _TRANSFERS:
        paths += _texts(seen.args, filter(_PATH_KEY.search, seen.args))
    if tool.use in _TRANSFERS:
        paths += _texts(seen.args, known_tools.SOURCE_ARGUMENTS)
    if not paths and tool.alias not in _BROWSING:
        return None
    files: list[tuple[PathUse, str]] = [(tool.use, path) for path in paths or ["."]]
    if tool.use in _TRANSFERS:
        targets = list(_texts(seen.args, known_tools.DESTINATION_ARGUMENTS))
        if not targets:
            return None
        files += [("write", path) for path in targets]
    if tool.use == "search":
        globs = (one.removeprefix("**/") for one in _texts(seen.args, known_tools.FILTER_ARGUMENTS))
        files += [("filter", f"{files[0][1]}/{one}") for one in globs if one.strip("*/")]
    return Request([seen.name, tool.alias], "known", files=files)


def _other(seen: Seen, name: str) -> Request:
    """A rule that objects to a host holds for any tool that is given its URL."""
    is_fetch, urls = name in known_tools.FETCH_TOOLS, list(_texts(seen.args, _URL_ARGUMENTS))
    if is_fetch and not urls:  # It may have any name for its URL.
        urls = list(filter(_SCHEME.match, _texts(seen.args, seen.args)))
    hosts, files = _addresses(urls)
    if is_fetch and urls:
        return Request([seen.name, "WebFetch"], "known", files=files, hosts=hosts)
    names = [seen.name, known_tools.ALIASES.get(name, seen.name)]
    arguments = [value[:1000] for value in seen.args.values() if isinstance(value, str)]
    return Request(names, "unknown", files=files, hosts=hosts, arguments=arguments)


def _addresses(urls: Iterable[str]) -> tuple[list[str], list[tuple[PathUse, str]]]:
    """The hosts and the local files that the URLs name."""
    hosts: list[str] = []
    files: list[tuple[PathUse, str]] = []
    for url in (re.sub(r"[\t\r\n]", "", one).strip() for one in urls):
        if url[:5].lower() == "file:":
            files.append(("read", unquote(re.sub(r"\A//[^/]*|[?#].*", "", url[5:]))))
        else:
            # A browser ends the host at a backslash, and other clients do not.
            rest = _SCHEME.sub("", url)
            hosts += dict.fromkeys(map(_host, (rest, rest.replace("\\", "/"))))
    return hosts, files


def _host(address: str) -> str:
    """The host of a URL without its scheme, in lower case and in ASCII, or else nothing."""
    host = ""
    with suppress(ValueError):
        host = unquote(urlsplit(f"//{address}").hostname or "").lower()
        host = host.encode("idna").decode() if len(host) < 1000 else host
    return host


def _has_secret(seen: Seen, commands: Sequence[str]) -> bool:
    texts = commands or [json.dumps(seen.args, ensure_ascii=False, default=str, skipkeys=True)]
    if any(map(_secrets().find, texts)):
        return True
    # A password that was restored may have nothing beside it that says what it is.
    return seen.args is not seen.written and _placeholders(seen.written) > _placeholders(seen.args)


def _placeholders(arguments: Mapping[str, Any]) -> int:
    return repr(arguments).upper().count("SECRET")


@cache
def _secrets() -> Redactor:
    return Redactor(types=["secret"])
