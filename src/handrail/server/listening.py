"""The socket, and the web server on it."""

import socket

import uvicorn

from handrail.errors import RequestError
from handrail.server.access import is_loopback
from handrail.server.app import create_app
from handrail.server.service import Service
from handrail.server.settings import Settings


def listen(settings: Settings) -> socket.socket:
    """Call it before loading a model, so that a refused address costs no wait."""
    if not settings.api_key and not is_loopback(settings.host):
        raise RequestError(
            f"others can reach {settings.host!r}, so it needs a key: set HANDRAIL_API_KEY or --api-key"
        )
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise RequestError(f"cannot listen: {error.strerror}") from error
    # Without this a reply waits 40 ms. Connections inherit it; asyncio sets it only on its own sockets.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def web_server(service: Service) -> uvicorn.Server:
    """Its `run([listener])` serves until a signal comes or `should_exit` is set."""
    config = uvicorn.Config(
        create_app(service),
        lifespan="on",
        ws="none",
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=service.settings.shutdown_seconds,
    )
    return uvicorn.Server(config)
