"""Plumbing that every layer may use: options, YAML files, and text for people."""
