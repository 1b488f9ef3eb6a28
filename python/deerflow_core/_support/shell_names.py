"""The names that shell tools go by."""

SHELL_TOOLS = ("bash", "shell", "execute", "terminal")
# Those, and the names that coding agents give their shell tools.
COMMON_SHELL_TOOLS = (
    *SHELL_TOOLS,
    *("Bash", "Shell", "Terminal", "bash_tool", "shell_tool", "shell_command", "shell_exec"),
    *("run_bash", "run_command", "run_shell", "run_shell_command", "run_terminal_cmd"),
    *("execute_bash", "execute_command", "execute_shell", "exec_command", "local_shell"),
)
