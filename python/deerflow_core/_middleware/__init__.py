"""LangChain middleware: one file a class, and the reading of config files."""
