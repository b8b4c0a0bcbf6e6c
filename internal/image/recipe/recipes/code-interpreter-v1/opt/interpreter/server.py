"""Serves E2B's code interpreter routes on loopback. The daemon checks the callers."""

import asyncio
import base64
import functools
import json
import os
from typing import Any

from tornado import httpserver, iostream, web

from context import Cell, Context, Contexts, Refusal
from kernel import Event, Variables

PORT = 49999
MAX_BODY_BYTES = 64 << 20
MAX_HEADER_BYTES = 4 << 20

# This process may be older than its sandbox, so the daemon sends that one's variables with each request.
ENVIRONMENT_HEADER = "Paddock-Environment"


@functools.lru_cache(maxsize=1)
def parse_environment(header: str) -> Variables:
    pairs = (os.fsdecode(pair).partition("=") for pair in base64.b64decode(header).split(b"\0"))
    return {name: value for name, _, value in pairs if name}


class Route(web.RequestHandler):
    def initialize(self, contexts: Contexts) -> None:
        self.contexts = contexts

    def prepare(self) -> None:
        if header := self.request.headers.get(ENVIRONMENT_HEADER):
            self.contexts.sandbox_variables = parse_environment(header)

    def fields(self, **kinds: type) -> dict[str, Any]:
        """Returns the body's fields that are not null, and refuses all but the known ones."""
        try:
            given = {name: value for name, value in json.loads(self.request.body or b"{}").items() if value is not None}
        except (ValueError, AttributeError):
            raise Refusal(400, "the body must be a JSON object") from None
        for name, value in given.items():
            if name not in kinds:
                raise Refusal(400, f"Paddock does not implement the field {name!r}")
            if not isinstance(value, kinds[name]):
                raise Refusal(400, f"the field {name} must be a {kinds[name].__name__}")
        return given

    def reply(self, value: object) -> None:
        self.write(json.dumps(value))

    def log_exception(self, kind: Any, error: Any, trace: Any) -> None:
        if not isinstance(error, Refusal):
            super().log_exception(kind, error, trace)

    def write_error(self, status_code: int, **details: Any) -> None:
        _, error, _ = details.get("exc_info", (None, None, None))
        if isinstance(error, Refusal):
            self.set_status(error.status)
        self.write(str(error))


class Health(Route):
    def get(self) -> None:
        self.reply("OK")


class Execute(Route):
    cell: Cell | None = None

    async def post(self) -> None:
        fields = self.fields(code=str, language=str, context_id=str, env_vars=dict)
        if "code" not in fields:
            raise Refusal(400, "the field code is missing")
        self.cell = Cell(fields["code"], checked_variables(fields.get("env_vars", {})), self.send)
        context = self.choose(fields.get("context_id"), fields.get("language"))
        self.flush()  # the SDKs' time limit for the code starts with the headers
        await context.run(self.cell)

    def choose(self, context_id: str | None, language: str | None) -> Context:
        if context_id and language:
            raise Refusal(400, "give a context or a language, not both")
        return self.contexts.find(context_id) if context_id else self.contexts.default(language)

    async def send(self, event: Event) -> None:
        self.write(json.dumps(event) + "\n")
        try:
            await self.flush()
        except iostream.StreamClosedError:
            pass  # on_connection_close deals with it

    def on_connection_close(self) -> None:
        if self.cell:
            self.cell.abandon()


def checked_variables(given: dict[str, object]) -> Variables:
    for name, value in given.items():
        if not name or "=" in name or not isinstance(value, str) or "\0" in name + value:
            raise Refusal(400, f"{name!r} cannot be set: a variable needs a name without '=', and a text without NUL")
    return {name: str(value) for name, value in given.items()}


class AllContexts(Route):
    def get(self) -> None:
        self.reply([context.describe() for context in self.contexts.by_id.values()])

    async def post(self) -> None:
        fields = self.fields(language=str, cwd=str)
        context = await self.contexts.create(fields.get("language"), fields.get("cwd"))
        self.reply(context.describe())


class OneContext(Route):
    def delete(self, context_id: str) -> None:
        self.contexts.remove(context_id)


class Restart(Route):
    async def post(self, context_id: str) -> None:
        await self.contexts.find(context_id).restart()


async def main() -> None:
    contexts = Contexts()
    await contexts.default("python").warm_up()
    routes = {
        "/health": Health,
        "/execute": Execute,
        "/contexts": AllContexts,
        "/contexts/([^/]+)": OneContext,
        "/contexts/([^/]+)/restart": Restart,
    }
    application = web.Application(
        [(path, route, {"contexts": contexts}) for path, route in routes.items()], log_function=lambda _: None
    )
    server = httpserver.HTTPServer(
        application, max_body_size=MAX_BODY_BYTES, max_header_size=MAX_HEADER_BYTES, max_buffer_size=2 * MAX_BODY_BYTES
    )
    server.listen(PORT, "127.0.0.1")
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
