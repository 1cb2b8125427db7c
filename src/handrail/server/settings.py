"""Who may call the server, and how much they may ask of it."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Settings:
    """docs/server.md describes each setting."""

    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    max_body_bytes: int = 1 << 20
    max_tokens: int = 8192
    max_running: int = 32
    max_waiting: int = 128
    compile_seconds: float = 0.5
    shutdown_seconds: int = 10
