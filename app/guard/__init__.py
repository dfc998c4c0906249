"""The one door that every tool call passes: check, lock, record, send, verify."""
