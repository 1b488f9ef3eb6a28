"""The guard interface, and the path of a model call or a tool call through the guards."""
