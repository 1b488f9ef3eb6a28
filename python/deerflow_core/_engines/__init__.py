"""The Python classes of the Rust engines. They import no LangChain."""
