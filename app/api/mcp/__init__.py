"""The key's tools over the Model Context Protocol."""
