"""Sub-agents from Markdown files, as Claude Code and Deep Agents' CLI write them.

`folders` finds the files, `front_matter` reads their YAML, `keys` turns one file into a
definition, and `tool_lists` matches Claude Code's tool names with the parent's tools.
"""
