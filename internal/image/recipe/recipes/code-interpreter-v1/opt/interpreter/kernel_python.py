"""Python: an IPython kernel, spoken to in Jupyter's protocol."""

import ast
import asyncio
import contextlib
import json
import os
import re
from collections.abc import Awaitable
from typing import Any

import zmq
import zmq.asyncio

from kernel import HERE, Changes, Emit, Event, Kernel, Variables, discard, failure, output

DELIMITER = b"<IDS|MSG>"
CHANNELS = ("shell", "iopub", "stdin", "control", "hb")
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "application/vnd.paddock.data+json": "data",
    "application/vnd.paddock.chart+json": "chart",
}


class PythonKernel(Kernel):
    def __init__(self) -> None:
        super().__init__()
        self.shell, self.iopub = self.connect(zmq.DEALER, "shell"), self.connect(zmq.SUB, "iopub")
        self.iopub.subscribe(b"")
        self.subscribed = False
        self.failed = False  # the current cell's error has been told

    def connect(self, kind: int, channel: str) -> zmq.asyncio.Socket:
        socket = zmq.asyncio.Context.instance().socket(kind)
        socket.rcvhwm, socket.linger = 0, 0  # with a limit, a slow caller would lose output
        socket.connect(f"ipc://{self.folder}/socket-{CHANNELS.index(channel) + 1}")
        return socket

    async def launch(self, cwd: str, variables: Variables) -> None:
        # It needs no key, since no other user can enter the folder.
        settings = {"transport": "ipc", "ip": f"{self.folder}/socket", "key": ""}
        ports = {f"{channel}_port": number for number, channel in enumerate(CHANNELS, 1)}
        connection = os.path.join(self.folder, "connection.json")
        with open(connection, "w") as file:
            json.dump(settings | ports, file)
        silent = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.DEVNULL)
        await self.spawn("/usr/bin/python3", f"{HERE}/python/paddock_kernel.py", connection, cwd=cwd, env=variables, **silent)

    async def relay(self, exited: Awaitable[int]) -> None:
        tasks: list[asyncio.Future[Any]] = [asyncio.ensure_future(exited), asyncio.ensure_future(self.read())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            tasks[1].cancel()
            self.shell.close()
            self.iopub.close()

    async def read(self) -> None:
        while True:
            kind, parent, content = await receive(self.iopub)
            self.subscribed = True
            if parent != str(self.serial):
                continue
            if kind == "status" and content["execution_state"] == "idle":
                await self.conclude()
            elif event := translate(kind, content):
                self.failed = self.failed or kind == "error"
                await self.emit(event)

    async def conclude(self) -> None:
        """Takes the reply, which alone tells of some errors. An interrupt can keep it from being sent."""
        while await self.shell.poll(1000):
            _, parent, reply = await receive(self.shell)
            if parent == str(self.serial):
                if reply["status"] == "error" and not self.failed:
                    await self.emit(failure(reply.get("ename", "Error"), reply.get("evalue", "")))
                if any(part.get("source") == "ask_exit" for part in reply.get("payload", [])):
                    return self.kill("the code called exit")
                break
        self.finish()

    async def send(self, kind: str, message_id: str, content: dict[str, object]) -> None:
        header = {"msg_id": message_id, "msg_type": kind, "session": "paddock", "username": "", "version": "5.3"}
        await self.shell.send_multipart([DELIMITER, b"", json.dumps(header).encode(), b"{}", b"{}", json.dumps(content).encode()])

    async def execute(self, code: str, emit: Emit, silent: bool) -> None:
        # What the kernel publishes is lost until the subscription has reached it.
        while not self.subscribed and not self.ending:
            await self.send("kernel_info_request", "greeting", {})
            with contextlib.suppress(asyncio.CancelledError):  # the socket is closed when the process ends
                await self.shell.recv_multipart()
            await asyncio.sleep(0.02)
        self.failed = False
        content = {"code": code, "silent": silent, "store_history": not silent, "allow_stdin": False, "stop_on_error": False}
        await self.ask(lambda serial: self.send("execute_request", str(serial), content), emit)

    async def run(self, code: str, emit: Emit) -> None:
        await self.execute(code, emit, silent=False)

    async def adjust(self, changes: Changes, reseed: bool) -> None:
        await self.execute(f"__import__('paddock_upkeep').adjust({changes!a}, {reseed})", discard, silent=True)

    async def warm_up(self) -> None:
        await self.execute("__import__('paddock_upkeep').warm_up()", discard, silent=True)


async def receive(socket: zmq.asyncio.Socket) -> tuple[str, str | None, Any]:
    """Returns a message's type, the id of the request that it answers, and its content."""
    frames = await socket.recv_multipart()
    header, parent, _, content = frames[frames.index(DELIMITER) + 2:][:4]
    text = content.decode(errors="replace")
    return json.loads(header)["msg_type"], json.loads(parent).get("msg_id"), json.loads(text, parse_constant=lambda _: None)


def translate(kind: str, content: Any) -> Event | None:
    match kind:
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
        case "stream":
            return output(content["name"], content["text"])
        case "error":
            return failure(content["ename"], content["evalue"], COLOUR.sub("", "\n".join(content["traceback"])))
        case "execute_result" | "display_data" | "update_display_data":
            result: Event = {"type": "result", "is_main_result": kind == "execute_result"}
            for mime, value in content["data"].items():
                if mime in FORMATS:
                    result[FORMATS[mime]] = value.strip() if mime.startswith("image/") and isinstance(value, str) else value
                else:
                    result.setdefault("extra", {})[mime] = value
            if "text" in result:
                result["text"] = unquoted(str(result["text"]))
            return result
    return None


def unquoted(text: str) -> str:
    """E2B's callers expect a string as it is, and not as Python writes it."""
    if text.startswith(("'", '"')):
        with contextlib.suppress(SyntaxError, ValueError):
            if isinstance(value := ast.literal_eval(text), str):
                return value
    return text
