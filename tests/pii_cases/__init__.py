"""Synthetic texts with labelled spans, for the redactor's tests and benchmark."""

from pii_cases.values import Values


def records(templates, count, seed=1):
    """`count` records of each template in a module, as `(text, [(start, end, type), ...])`."""
    values = Values(seed)
    filled = (
        values.fill(t) for _ in range(count) for t in templates.POSITIVES + templates.NEGATIVES
    )
    return [(r["text"], [(s["start"], s["end"], s["type"]) for s in r["spans"]]) for r in filled]
