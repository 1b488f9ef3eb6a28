"""What reads a run without changing it: the report and the journal."""
