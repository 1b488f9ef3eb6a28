"""Background tasks that run on LangGraph Server, and may outlive the run that starts them."""
