"""Any target as a `/v1/systemone` server."""

from jevoss.serve.server import create_app, running, serve

__all__ = ["create_app", "running", "serve"]
