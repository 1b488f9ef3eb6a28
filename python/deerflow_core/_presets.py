"""The settings that we recommend for each kind of agent.

They are plain data, so the `redact` command reads them without loading LangChain.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from deerflow_core._engines.pii import DEFAULT_TYPES, PEOPLE_TYPES
from deerflow_core._support.options import check
from deerflow_core._support.shell_names import COMMON_SHELL_TOOLS

Preset = Literal["coding", "support"]
# The options of each guard, by its name in `Harness`. As in a config file, the options of a guard's
# engine stand beside the guard's own.
Settings = dict[str, dict[str, Any]]

# RFC 2606 and RFC 6761 reserve the first two lines. Documentation uses the others in the same way.
_EXAMPLE_DOMAINS = """
    example.*
    example invalid localhost test
    localdomain tld
    bar.com baz.com foo.bar foo.com foo.org foobar.com
    domain.com domain.org host.com sample.com somewhere.com test.com test.local test.org
    mycompany.com mydomain.com mysite.com your-domain.com yourcompany.com yourdomain.com
"""
_EXAMPLE_MAILBOXES = """
    a b c x attacker bar baz dummy email example first.last firstname.lastname foo foobar name
    nobody somebody someone test test-* *-test user username victim
    you your-email your.email your.name your_email youremail yourname
"""
# RFC 2142 defines the first two lines.
_ROLE_MAILBOXES = """
    abuse ftp hostmaster info marketing news noc postmaster sales security support
    usenet uucp webmaster www
    *do-not-reply* *donotreply* *no-reply* *no_reply* *noreply* mailer-daemon notifications
    admin administrator alerts billing bot bugs ci community conduct contact dev devel developers
    devops docs engineering feedback git hello help legal license licensing maintainer maintainers
    office opensource ops oss packages press privacy release root service team
"""
_MAILING_LISTS = """
    *@lists.* *@*.groups.io *@groups.io *@googlegroups.com *@vger.kernel.org
    *-announce@*.* *-bugs@*.* *-devel@*.* *-discuss@*.* *-list@*.* *-maintainers@*.*
    *-request@*.* *-subscribe@*.* *-unsubscribe@*.* *-users@*.*
    *-dev@*.org *-ideas@*.org *-sig@*.org bug-*@*.org
"""


def _coding() -> Settings:
    domains = _EXAMPLE_DOMAINS.split()
    mailboxes = (_EXAMPLE_MAILBOXES + _ROLE_MAILBOXES).split()
    return {
        "pii_redaction": {
            "types": [kind for kind in DEFAULT_TYPES if kind not in ("ip", "mac_address")],
            "allow": [
                *(f"*@{domain}" for domain in domains),
                *(f"*@*.{domain}" for domain in domains),
                *(f"{mailbox}@*.*" for mailbox in mailboxes),
                "*@*.noreply.*",
                *_MAILING_LISTS.split(),
            ],
            "allow_authors": True,
            "explain_placeholders": True,
        },
        "context": {"mask": True},
        "permissions": {"on_secret": "ask"},
        "shell_guard": {
            "on_destructive": "ask",
            "tool_names": COMMON_SHELL_TOOLS,
            "overrides": {
                "package-install": "off",
                "blank-command": "off",
                "write-etc-config": "warn",
            },
        },
    }


def _support() -> Settings:
    return {
        "pii_redaction": {"types": [*DEFAULT_TYPES, *PEOPLE_TYPES], "explain_placeholders": True},
    }


PRESETS: Mapping[str, Callable[[], Settings]] = {"coding": _coding, "support": _support}


def settings_of(preset: str | None, workspace: object = None) -> Settings:
    """A fresh copy of the preset's settings, with the workspace for the guards that take one."""
    settings = {} if preset is None else PRESETS[check("preset", Preset, preset)]()
    for option in ("permissions", "shell_guard") if workspace is not None else ():
        settings.setdefault(option, {})["workspace"] = workspace
    return settings


def combine(settings: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """One guard's options: each of `given` replaces the preset's.

    Only `allow` and `overrides` add to the preset's instead.
    """
    options = {**settings, **given}
    if "allow" in settings and "allow" in given:
        options["allow"] = [*settings["allow"], *given["allow"]]
    if "overrides" in settings and isinstance(given.get("overrides"), Mapping):
        options["overrides"] = {**settings["overrides"], **given["overrides"]}
    return options
