"""Tasks that run while their lead goes on working, and follow-ups to any task."""
