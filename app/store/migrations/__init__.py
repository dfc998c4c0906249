"""Alembic's scripts. A released migration is never edited."""
