"""Adapters for other inference engines. Each module imports its own host, and only that one."""
