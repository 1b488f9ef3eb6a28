"""`batch_task`: one blocking call that makes a task of each item in a list."""
