"""The registry, and tools made from devices, functions and clients."""
