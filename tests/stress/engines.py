"""Every engine, and work for it that is large enough to release the GIL and use the pool."""

import threading

from deerflow_core import OutputStore, Redactor, ShellClassifier, TokenCounter, synopsis

TEXT = "".join(
    f"{row},ana{row}@northwind.com,ERROR disk {row % 7} is full\n" for row in range(6000)
)
COMMANDS = [f"cat part_{n}.log | grep -c full && rm -rf /{'tmp/x' * (n % 2)}" for n in range(4000)]


def names(text):
    """A detector in Python, so that native code calls back into the interpreter."""
    return [(0, 1, "name")] if sum(map(str.isalpha, text[:20_000])) else []


class Engines:
    def __init__(self, folder):
        self.shell = ShellClassifier()
        self.redactor = Redactor(key=b"k" * 32)
        self.calling_back = Redactor(key=b"k" * 32, detectors=[names])
        self.counter = TokenCounter()
        self.store = OutputStore(f"{folder}/engines")

    def works(self):
        lines = TEXT.splitlines()
        return [
            lambda: [str(found.verdict) for found in self.shell.classify_many(COMMANDS)],
            lambda: self.redactor.redact(TEXT),
            lambda: self.redactor.redact_many(lines),
            lambda: self.calling_back.redact(TEXT[:30_000]),
            lambda: self.counter.count(TEXT),
            lambda: self.counter.count_many(lines),
            lambda: str(synopsis(TEXT)),
            lambda: str(self.store.search(self.store.put(TEXT), "disk 3")),
        ]

    def results(self):
        return [work() for work in self.works()]


def repeat(work, stop=None):
    """Does `work` over and over on a daemon thread."""

    def loop():
        while stop is None or not stop.is_set():
            work()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    return thread
