"""Agents written as function bodies."""
