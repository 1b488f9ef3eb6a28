"""Builds the options of `Harness` from a config file."""
