"""What the kernels of all languages share: a process that runs one piece of code at a time."""

import abc
import asyncio
import contextlib
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Awaitable, Callable
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))

Variables = dict[str, str]
Changes = dict[str, str | None]  # None unsets
Event = dict[str, Any]  # one line of the reply to /execute
Emit = Callable[[Event], Awaitable[None]]


class KernelEnded(Exception):
    pass


def output(stream: str, text: str) -> Event:
    return {"type": stream, "text": text, "timestamp": time.time_ns()}


def failure(name: str, value: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": traceback or f"{name}: {value}"}


async def discard(_: Event) -> None:
    pass


class Kernel(abc.ABC):
    def __init__(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="interpreter-", dir="/dev/shm")
        self.process: asyncio.subprocess.Process | None = None
        self.ending = ""  # why it ends, once that is known
        self.emit: Emit = discard  # what is printed between cells goes to no one
        self.serial = 0
        self.finished: asyncio.Future[None] | None = None
        self.watching: asyncio.Task[None] | None = None

    @abc.abstractmethod
    async def launch(self, cwd: str, variables: Variables) -> None:
        """Spawns the process."""

    @abc.abstractmethod
    async def relay(self, exited: Awaitable[int]) -> None:
        """Emits what the process says, and calls finish after each request, until it has exited."""

    @abc.abstractmethod
    async def run(self, code: str, emit: Emit) -> None:
        pass

    @abc.abstractmethod
    async def adjust(self, changes: Changes, reseed: bool) -> None:
        pass

    async def warm_up(self) -> None:
        """Does ahead of time what would slow the first cells."""

    async def start(self, cwd: str, variables: Variables) -> None:
        try:
            await self.launch(cwd, variables)
        except OSError as error:
            self.kill(f"the context could not start: {error}")
        self.watching = asyncio.create_task(self.watch())
        await self.adjust({}, reseed=False)  # its answer shows that it is up

    async def spawn(self, *argv: str, **options: Any) -> None:
        command = ("/usr/bin/setpriv", "--pdeathsig", "KILL", *argv)
        self.process = await asyncio.create_subprocess_exec(*command, start_new_session=True, **options)
        if self.ending:
            self.signal(signal.SIGKILL)

    async def watch(self) -> None:
        try:
            await self.relay(self.process.wait() if self.process else asyncio.sleep(0, 0))
        finally:
            self.kill(describe_exit(self.process.returncode if self.process else None))
            shutil.rmtree(self.folder, ignore_errors=True)
            if self.finished and not self.finished.done():
                self.finished.set_exception(KernelEnded(self.ending))

    async def ask(self, send: Callable[[int], Awaitable[None]], emit: Emit = discard) -> None:
        """Has send make a request with a new serial number, and waits until that is finished."""
        if self.ending:
            raise KernelEnded(self.ending)
        self.serial += 1
        self.emit, self.finished = emit, asyncio.get_running_loop().create_future()
        try:
            await send(self.serial)
            await self.finished
        finally:
            self.emit = discard

    def finish(self) -> None:
        if self.finished and not self.finished.done():
            self.finished.set_result(None)

    def interrupt(self) -> None:
        self.signal(signal.SIGINT)

    def kill(self, reason: str) -> None:
        self.ending = self.ending or reason
        self.signal(signal.SIGKILL)

    def signal(self, number: int) -> None:
        if self.process and self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)


def describe_exit(status: int | None) -> str:
    if status is None:
        return "the context's process could not be understood"
    if status == -signal.SIGKILL:
        return "the context's process was killed, perhaps for want of memory"
    if status < 0:
        return f"the context's process died of signal {-status}"
    return f"the context's process exited with status {status}"
