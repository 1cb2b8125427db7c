"""The HTTP side of one chat request. It owns the connection, so it sees at once when the client leaves."""

import asyncio

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from handrail.server import wire
from handrail.server.chat import ChatRequest, read_request
from handrail.server.failures import ApiError, to_api_error
from handrail.server.replies import Piece
from handrail.server.service import Service

CLIENT_LEFT = 499  # nginx's convention; it appears only in the metrics
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class Exchange(Response):
    def __init__(self, service: Service) -> None:
        super().__init__()
        self._service = service
        self._is_streaming = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        failure = None
        try:
            with self._service.metrics.seconds.time():
                request = read_request(await self._read_body(Request(scope, receive)))
                await self._while_connected(request, scope, receive, send)
        except ClientDisconnect:
            failure = ApiError(CLIENT_LEFT, "the client left")
        except asyncio.CancelledError:  # only a shutdown that has run out of patience cancels this task
            failure = ApiError(503, "the server is shutting down", code="shutting_down")
        except Exception as error:
            failure = to_api_error(error)
        self._service.metrics.requests.labels(failure.status if failure else 200).inc()
        if failure and self._is_streaming:
            await send({"type": "http.response.body", "body": wire.event(failure.to_json())})
        elif failure:
            await failure.to_response()(scope, receive, send)

    async def _read_body(self, request: Request) -> bytes:
        limit = self._service.settings.max_body_bytes
        too_large = ApiError(413, f"the request's body is over {limit} bytes", code="request_too_large")
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
        return bytes(body)

    async def _while_connected(
        self, request: ChatRequest, scope: Scope, receive: Receive, send: Send
    ) -> None:
        replying = asyncio.create_task(
            self._stream(request, send) if request.stream else self._reply(request, scope, receive, send)
        )
        leaving = asyncio.ensure_future(receive())  # after the body, the only message left is a disconnect
        try:
            await asyncio.wait([replying, leaving], return_when=asyncio.FIRST_COMPLETED)
            if not replying.done():
                raise ClientDisconnect
            replying.result()
        finally:
            replying.cancel()
            leaving.cancel()

    async def _reply(self, request: ChatRequest, scope: Scope, receive: Receive, send: Send) -> None:
        choices = [Piece() for _ in range(request.n)]
        usage = await self._service.answer(request, lambda index, piece: choices[index].add(piece))
        body = wire.encode(wire.Writer(request).completion(choices, usage))
        await Response(body, media_type="application/json")(scope, receive, send)

    async def _stream(self, request: ChatRequest, send: Send) -> None:
        """The headers wait for the first piece, so that an error before it gets its own status."""
        writer = wire.Writer(request)
        pending: asyncio.Queue[bytes | None] = asyncio.Queue()
        answering = asyncio.create_task(
            self._service.answer(
                request, lambda index, piece: pending.put_nowait(writer.events(index, piece))
            )
        )
        answering.add_done_callback(lambda _: pending.put_nowait(None))
        try:
            while (events := await pending.get()) is not None:
                if not self._is_streaming:
                    self._is_streaming = True
                    await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
                await send({"type": "http.response.body", "body": events, "more_body": True})
            await send({"type": "http.response.body", "body": writer.closing_events(answering.result())})
        finally:
            answering.cancel()
