"""Tables and queries. Only this package writes SQL."""
