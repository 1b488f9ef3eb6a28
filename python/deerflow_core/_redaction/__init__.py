"""The parts of `PIIRedactionMiddleware`: replies, streams, and models that others call."""
