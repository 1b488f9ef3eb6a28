"""The redaction of personal data and secrets."""
