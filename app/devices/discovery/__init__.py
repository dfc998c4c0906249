"""Finds Shifu's devices in a Kubernetes cluster or a folder of manifests."""

from app.devices.discovery.scanner import Discovery

__all__ = ["Discovery"]
