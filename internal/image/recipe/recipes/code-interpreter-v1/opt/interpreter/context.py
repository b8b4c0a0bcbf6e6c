"""Contexts: each keeps one kernel, and runs cells in it in turn."""

import asyncio
import os
import uuid
from collections.abc import Callable

from kernel import Emit, Kernel, KernelEnded, Variables, failure, output
from kernel_piped import BashKernel, JavaScriptKernel
from kernel_python import PythonKernel

KERNELS: dict[str, Callable[[], Kernel]] = {"python": PythonKernel, "javascript": JavaScriptKernel, "bash": BashKernel}
ALIASES = {"py": "python", "python3": "python", "js": "javascript", "node": "javascript", "sh": "bash"}
MAX_CONTEXTS = 32
# Code may catch an interrupt and go on, so it is sent again this often.
INTERRUPT_SECONDS = 3
SANDBOX_ID = "PADDOCK_SANDBOX_ID"


class Refusal(Exception):
    """A request that cannot be served, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Cell:
    """Code that a caller waits for. It is interrupted when the caller leaves."""

    def __init__(self, code: str, variables: Variables, emit: Emit) -> None:
        self.code, self.variables, self.emit = code, variables, emit
        self.abandoned = False
        self.running_in: Kernel | None = None

    def abandon(self) -> None:
        self.abandoned = True
        if self.running_in:
            self.running_in.interrupt()
            asyncio.get_running_loop().call_later(INTERRUPT_SECONDS, self.abandon)


class Context:
    def __init__(self, language: str, cwd: str, sandbox_variables: Callable[[], Variables]) -> None:
        self.id, self.language, self.cwd = str(uuid.uuid4()), language, cwd
        self.sandbox_variables = sandbox_variables
        self.turn = asyncio.Lock()
        self.kernel: Kernel | None = None
        self.applied: Variables = {}  # what the kernel was last given
        self.removed = False

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    async def live_kernel(self) -> Kernel:
        """The caller holds the turn."""
        if self.removed:
            raise KernelEnded("the context was removed")
        if not self.kernel or self.kernel.ending:
            self.kernel, self.applied = KERNELS[self.language](), self.sandbox_variables()
            await self.kernel.start(self.cwd, self.applied)
        return self.kernel

    async def run(self, cell: Cell) -> None:
        async with self.turn:
            if self.kernel and self.kernel.ending and not self.removed:
                await cell.emit(output("stderr", f"Since the last cell, {self.kernel.ending}; its state is lost.\n"))
            try:
                kernel = await self.live_kernel()
                await self.bring_up_to_date(kernel, self.sandbox_variables() | cell.variables)
                if not cell.abandoned:
                    cell.running_in = kernel
                    await kernel.run(cell.code, cell.emit)
            except KernelEnded as ended:
                self.kernel = None
                await cell.emit(failure("ContextEnded", f"{ended}; its state is lost"))
            finally:
                cell.running_in = None

    async def bring_up_to_date(self, kernel: Kernel, wanted: Variables) -> None:
        """Changes only what differs from the last cell, so that variables which the code set stay."""
        changes = {name: wanted.get(name) for name in wanted | self.applied if wanted.get(name) != self.applied.get(name)}
        if changes:
            await kernel.adjust(changes, reseed=SANDBOX_ID in changes)
            self.applied = wanted

    async def warm_up(self) -> None:
        async with self.turn:
            await (await self.live_kernel()).warm_up()

    async def restart(self) -> None:
        self.stop("the context was restarted")
        async with self.turn:
            try:
                await self.live_kernel()
            except KernelEnded as ended:
                raise Refusal(500, str(ended)) from None

    def stop(self, reason: str) -> None:
        if self.kernel:
            self.kernel.kill(reason)


class Contexts:
    def __init__(self) -> None:
        self.sandbox_variables: Variables = dict(os.environ)
        self.by_id: dict[str, Context] = {}
        self.defaults: dict[str, Context] = {}

    def find(self, context_id: str) -> Context:
        if context_id not in self.by_id:
            raise Refusal(404, f"there is no context {context_id!r}")
        return self.by_id[context_id]

    def default(self, language: str | None) -> Context:
        language = known_language(language)
        if language not in self.defaults or self.defaults[language].removed:
            self.defaults[language] = self.add(language, os.getcwd())
        return self.defaults[language]

    async def create(self, language: str | None, cwd: str | None) -> Context:
        folder = os.path.abspath(os.path.expanduser(cwd or "."))
        if not os.path.isdir(folder):
            raise Refusal(400, f"cwd {cwd!r} is not a folder")
        if len(self.by_id) >= MAX_CONTEXTS:
            raise Refusal(429, f"a sandbox may have {MAX_CONTEXTS} contexts; remove one first")
        context = self.add(known_language(language), folder)
        try:
            await context.restart()
        except Refusal:
            self.by_id.pop(context.id, None)
            raise
        return context

    def add(self, language: str, cwd: str) -> Context:
        context = Context(language, cwd, lambda: dict(os.environ) | self.sandbox_variables)
        self.by_id[context.id] = context
        return context

    def remove(self, context_id: str) -> None:
        context = self.find(context_id)
        context.removed = True
        context.stop("the context was removed")
        del self.by_id[context_id]


def known_language(name: str | None) -> str:
    language = (name or "python").lower()
    language = ALIASES.get(language, language)
    if language not in KERNELS:
        raise Refusal(400, f"Paddock does not implement the language {name!r}; it has {', '.join(KERNELS)}")
    return language
