"""What the guards did and what the receipts show, in the words that text and page share."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from deerflow_core._engines.receipts import Receipt
from deerflow_core._observers.report.data import RunData, TaskReport, Usage
from deerflow_core._support.words import counted

# For each guard and event: the noun that is counted, and the words that follow the count.
_EVENTS = {
    ("budget", "warned"): ("warning", "near a cap"),
    ("budget", "stopped"): ("stop", "at a cap"),
    ("budget", "exhausted"): ("tool call", "refused past a cap"),
    ("budget", "batch_cut"): ("call", "of batch_task left items unstarted at a cap"),
    ("budget", "evicted"): ("old result", "moved out of context"),
    ("budget", "omitted"): ("request", "shortened by leaving out old turns"),
    ("budget", "over_limit"): ("request", "sent although over the context limit"),
    ("context", "evicted"): ("message", "shortened to fit the context"),
    ("context", "masked"): ("old message", "masked to save tokens"),
    ("context", "omitted"): ("request", "shortened by leaving out old turns"),
    ("context", "over_limit"): ("request", "sent although over the context limit"),
    ("context", "retried"): ("request", "rejected as too long, and tried again with less"),
    ("context", "stand_in"): ("tool call", "refused for a stand-in as its argument"),
    ("history", "cut"): (
        "model call",
        "cut at the output limit, so an unfinished tool call was not run",
    ),
    ("history", "withheld"): ("message", "withheld from the model as too deeply nested to check"),
    ("human", "approved"): ("tool call", "approved"),
    ("human", "edited"): ("tool call", "edited"),
    ("human", "rejected"): ("tool call", "rejected"),
    ("loops", "warned"): ("warning", "about repeated calls"),
    ("loops", "stopped"): ("stop", "for repeated calls"),
    ("observe", "would_refuse"): ("tool call", "would have been refused"),
    ("observe", "would_ask"): ("tool call", "would have waited for approval"),
    ("observe", "fault"): ("fault", "in a guard, which the log describes"),
    ("output", "stored"): ("large result", "stored out of context"),
    ("output", "cut"): ("large result", "cut, since storing failed"),
    ("pii", "stopped"): ("stop", "for a blocked value"),
    ("pii", "unresolved"): ("tool call", "refused for an unknown placeholder"),
    ("pii", "unquotable"): ("command", "refused for a value that could not be quoted"),
    ("pii_blocked", "withheld"): ("message", "withheld from the model for a blocked value"),
    ("task", "refused"): ("task", "refused"),
    ("task_answer", "cut"): ("task", "answered with a reply that was cut off"),
    ("task_limit", "per_batch"): ("call", "of batch_task refused at the limit on items"),
    ("task_limit", "per_reply"): ("task", "refused at the limit for one reply"),
    ("task_limit", "per_run"): ("task", "refused at the limit for the run"),
    ("turns", "stopped"): ("sub-agent", "told to answer at the last allowed model call"),
}
# The guards whose verdicts name rules, with what each of them judges.
JUDGED = {"shell": "command", "permissions": "tool call"}
_STATUSES = {"success": "succeeded", "error": "failed", "refused": "refused"}
_REASONS = {
    "unknown_id": "no such receipt",
    "wrong_tool": "it was another tool",
    "failed_call": "that call failed",
    "refused_call": "that call was refused",
}


def tokens(spent: Usage) -> str:
    cached = f" ({spent.cache_read_tokens:,} cached)" if spent.cache_read_tokens else ""
    return f"{counted(spent.total_tokens, 'token')}{cached} in {counted(spent.calls, 'model call')}"


def guards_title(report: RunData) -> str:
    is_observed = report.mode == "observe"
    return "Guards (observing only: this is what they would have done)" if is_observed else "Guards"


def guard_lines(report: RunData, receipts: list[Receipt], fault: str | None) -> dict[str, str]:
    """A sentence for each guard that did anything."""
    lines = {}
    for guard, events in report.guards.items():
        if guard in JUDGED:
            lines[guard] = "; ".join(_outcomes(guard, receipts))
        elif guard != "receipts":
            lines[guard] = "; ".join(_events(guard, events))
    if report.receipts or report._left_out or fault:
        found = Counter[str](receipt.status for receipt in receipts)
        ends = ", ".join(f"{found[s]:,} {word}" for s, word in _STATUSES.items() if found[s])
        calls = counted(len(receipts), "tool call") + (f": {ends}" if ends else "")
        lines["receipts"] = f"{calls}; {f'NOT verified: {fault}' if fault else 'chain verified'}"
    return lines


def counted_event(guard: str, event: str, count: int) -> str:
    noun, words = _EVENTS[guard, event]
    return f"{counted(count, noun)} {words}"


def _events(guard: str, events: Mapping[str, int]) -> Iterable[str]:
    others = []
    for event, count in events.items():
        if (guard, event) == ("history", "repaired"):
            yield "unpaired tool calls repaired"
        elif (guard, event) in _EVENTS:
            yield counted_event(guard, event, count)
        else:
            others.append(f"{event} ×{count:,}")
    if others:
        yield ("kept from the model: " if guard == "pii" else "") + ", ".join(others)


def _outcomes(guard: str, receipts: list[Receipt]) -> Iterable[str]:
    outcomes = Counter(filter(None, (outcome_of(guard, receipt) for receipt in receipts)))
    for outcome in sorted(outcomes, key=lambda outcome: outcome != "passed"):
        yield f"{counted(outcomes[outcome], JUDGED[guard])} {outcome}"


def outcome_of(judge: str, receipt: Receipt) -> str | None:
    """The verdict of one of the `JUDGED` guards on a call, and whether anything overrode it."""
    verdicts = [verdict.partition(":") for guard, verdict in receipt.verdicts if guard == judge]
    if not verdicts:
        return None
    levels = {level for level, _, _ in verdicts}
    if levels == {"pass"}:
        return "passed"
    rules = ", ".join(dict.fromkeys(rule for _, _, rule in verdicts if rule))
    stop = "blocked" if "block" in levels else "denied" if "deny" in levels else None
    verdict = f"{stop or 'flagged'} ({rules})"
    person = [decision for guard, decision in receipt.verdicts if guard == "human"]
    if person:
        return f"{verdict}, then {' and '.join(dict.fromkeys(person))} by a person"
    if any(guard == "observe" for guard, _ in receipt.verdicts):
        return f"{verdict} but RUN, as the harness only observes"
    if receipt.status == "refused":
        return verdict if stop else f"{verdict} and refused"
    return f"{verdict} but RUN, as the guard only audits" if stop else f"{verdict} and run"


def objections(receipt: Receipt) -> dict[str, str]:
    """The outcome for each of the `JUDGED` guards that did not let the call pass."""
    outcomes = {guard: outcome_of(guard, receipt) for guard in JUDGED}
    return {guard: one for guard, one in outcomes.items() if one and one != "passed"}


def decisions(receipt: Receipt) -> list[str]:
    """What guards did to one call, other than let it pass."""
    outcomes = objections(receipt)
    found = [f"{guard}: {outcome}" for guard, outcome in outcomes.items()]
    for guard, verdict in receipt.verdicts:
        if guard == "human" and outcomes:
            continue  # Those outcomes say what the person decided.
        if known := _EVENTS.get((guard, verdict)):
            found.append(f"{guard}: {' '.join(known)}")
        elif guard not in (*JUDGED, "task"):
            found.append(f"{guard}: {verdict}")
    return found


def lead_calls(receipts: list[Receipt]) -> dict[str, Counter[str]]:
    calls: dict[str, Counter[str]] = {}
    for receipt in receipts:
        if receipt.task is None:
            calls.setdefault(receipt.tool_name, Counter())[receipt.status] += 1
    return calls


def tool_summary(calls: Mapping[str, Mapping[str, int]], execution: Mapping[str, Any]) -> str:
    """The tools that an agent called, and how many of its citations were verified."""
    parts = (
        f"{tool} ×{count:,}" + ("" if status == "success" else f" {_STATUSES.get(status, status)}")
        for tool, statuses in calls.items()
        for status, count in statuses.items()
    )
    cited = len(execution["cited"])
    citations = f"; {counted(cited, 'citation')} verified" if cited else ""
    return f"tools: {', '.join(parts) or 'none called'}{citations}"


def task_details(task: TaskReport) -> list[str]:
    """The lines that are shown under a task: its error, its tools and its bad citations."""
    details = [f"error: {task.error}"] if task.error else []
    if task.execution:
        details.append(tool_summary(task.execution["calls"], task.execution))
    return details + bad_citations(task.execution)


def bad_citations(execution: Mapping[str, Any] | None) -> list[str]:
    return [
        f"bad citation: {bad['id']} ({_REASONS.get(bad['reason'], bad['reason'])})"
        for bad in (execution["bad_citations"] if execution else ())
    ]
