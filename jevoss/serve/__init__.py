"""Any target as a `/v1/systemone` server."""

from jevoss.serve.app import create_app
from jevoss.serve.server import running, serve

__all__ = ["create_app", "running", "serve"]
