"""The guards in a graph that `create_agent` did not build: its state, its model and its tools."""
