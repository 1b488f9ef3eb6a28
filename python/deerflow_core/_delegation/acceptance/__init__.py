"""DeerFlow's `acceptance_criteria`, which are checked in code once a task has completed.

`criteria` tells them to the sub-agent, and gives the lead the verdict. `files` and `commands`
each check one family of criteria, and `finding` is what they return.
"""
