"""The routes."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from handrail.server.access import AccessControl
from handrail.server.exchange import Exchange
from handrail.server.failures import ApiError, to_api_error
from handrail.server.replies import Json
from handrail.server.service import Service

# name -> (package, media type). The trace is drawn by the same code as in the HTML report.
_STATIC = {
    "playground.html": ("handrail.server", "text/html"),
    "playground.css": ("handrail.server", "text/css"),
    "playground.js": ("handrail.server", "text/javascript"),
    "examples.js": ("handrail.server", "text/javascript"),
    "trace.css": ("handrail.generation", "text/css"),
    "trace.js": ("handrail.generation", "text/javascript"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        # Every running request may be waiting for a judge, and arrivals still need a thread.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * service.settings.max_running))
        async with service.source.open():
            yield

    # FastAPI's documentation pages load scripts from elsewhere, and its telemetry records error messages.
    app = FastAPI(
        lifespan=lifespan,
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(AccessControl, service.settings)

    @app.post("/v1/chat/completions")
    async def chat() -> Response:
        return Exchange(service)

    @app.get("/v1/models")
    async def models() -> Json:
        return {"object": "list", "data": await service.source.models()}

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> Json:
        for each in await service.source.models():
            if each.get("id") == name:
                return each
        raise ApiError(404, f"there is no model {name!r}", code="model_not_found", param="model")

    @app.get("/health")
    async def health() -> Json:
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/")
    async def playground() -> Response:
        return await static("playground.html")

    @app.get("/static/{name}")
    async def static(name: str) -> Response:
        if name not in _STATIC:
            raise HTTPException(404)
        package, media_type = _STATIC[name]
        return Response((files(package) / "static" / name).read_bytes(), 200, _PAGE_HEADERS, media_type)

    @app.exception_handler(ApiError)
    @app.exception_handler(HTTPException)
    async def refuse(_request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = ApiError(error.status_code, error.detail)
        return to_api_error(error).to_response()

    return app
