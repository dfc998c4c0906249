"""The loop, the context window, leases and events."""
