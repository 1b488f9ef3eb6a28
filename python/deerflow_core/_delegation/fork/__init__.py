"""Sub-agents with `mode="fork"`, whose first request extends their parent's last one."""
