"""The web console: static files that call the REST API with the user's own key."""

from app.api.console.routes import mount_console

__all__ = ["mount_console"]
