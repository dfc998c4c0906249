"""One adapter per wire format. Only this package knows a provider."""
