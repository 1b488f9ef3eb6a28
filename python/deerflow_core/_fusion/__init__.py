"""`Dispatcher`, which runs other people's middleware as one."""
