"""The checks. Each looks at an outcome that depends on an assumption in `_host`."""
