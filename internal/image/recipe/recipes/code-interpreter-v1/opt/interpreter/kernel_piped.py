"""JavaScript and bash: processes that print to pipes, and report in JSON lines on one more."""

import asyncio
import codecs
import contextlib
import fcntl
import json
import os
import re
import shlex
from collections.abc import Awaitable

from kernel import HERE, Changes, Emit, Event, Kernel, Variables, discard, failure, output

# One read of this size empties a pipe.
READ_BYTES = 1 << 20
# Scripts choose low descriptors for themselves.
FIRST_OWN_DESCRIPTOR = 200
SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Pipe:
    """What a process writes, as text."""

    def __init__(self) -> None:
        self.near, far = os.pipe()
        self.far = fcntl.fcntl(far, fcntl.F_DUPFD_CLOEXEC, FIRST_OWN_DESCRIPTOR)
        os.close(far)
        os.set_blocking(self.near, False)
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def read(self) -> str:
        try:
            return self.decoder.decode(os.read(self.near, READ_BYTES))
        except BlockingIOError:
            return ""

    def close(self) -> None:
        """The far end stays open until now, so that the pipe is never at its end and so always readable."""
        os.close(self.near)
        os.close(self.far)


class PipedKernel(Kernel):
    def __init__(self) -> None:
        super().__init__()
        self.stdout, self.stderr, self.reports = Pipe(), Pipe(), Pipe()
        self.partial_report = ""
        self.executions = 0

    async def spawn_piped(self, *argv: str, cwd: str, variables: Variables) -> None:
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": self.stdout.far, "stderr": self.stderr.far}
        await self.spawn(*argv, cwd=cwd, env=variables, pass_fds=[self.reports.far], **pipes)

    async def write(self, line: str) -> None:
        assert self.process and self.process.stdin
        self.process.stdin.write(f"{line}\n".encode())
        with contextlib.suppress(ConnectionError):  # its end is reported by watch
            await self.process.stdin.drain()

    async def count(self, emit: Emit) -> None:
        self.executions += 1
        await emit({"type": "number_of_executions", "execution_count": self.executions})

    async def relay(self, exited: Awaitable[int]) -> None:
        loop, pipes = asyncio.get_running_loop(), (self.stdout, self.stderr, self.reports)
        stirred, ended = asyncio.Event(), asyncio.ensure_future(exited)
        ended.add_done_callback(lambda _: stirred.set())
        try:
            while not ended.done():
                for pipe in pipes:
                    loop.add_reader(pipe.near, stirred.set)
                await stirred.wait()
                stirred.clear()
                for pipe in pipes:  # a slow caller then holds the process back
                    loop.remove_reader(pipe.near)
                await self.pass_on()
            await self.pass_on()
        finally:
            for pipe in pipes:
                pipe.close()

    async def pass_on(self) -> None:
        # Reports are read first and told last, so that all which was printed before one comes before it.
        *reports, self.partial_report = (self.partial_report + self.reports.read()).split("\n")
        for stream, pipe in (("stdout", self.stdout), ("stderr", self.stderr)):
            if text := pipe.read():
                await self.emit(output(stream, text))
        for report in map(json.loads, reports):
            if report["serial"] == self.serial:
                if event := self.outcome(report):
                    await self.emit(event)
                self.finish()

    def outcome(self, report: Event) -> Event | None:
        return report.get("event")


class JavaScriptKernel(PipedKernel):
    async def launch(self, cwd: str, variables: Variables) -> None:
        script = f"exec node {HERE}/javascript/runner.cjs {self.reports.far} 3<&0 </dev/null"
        await self.spawn_piped("/bin/bash", "-c", script, cwd=cwd, variables=variables)

    async def run(self, code: str, emit: Emit) -> None:
        await self.count(emit)
        request = {"code": code, "name": f"cell-{self.executions}"}
        await self.ask(lambda serial: self.write(json.dumps(request | {"serial": serial})), emit)

    async def adjust(self, changes: Changes, reseed: bool) -> None:
        await self.ask(lambda serial: self.write(json.dumps({"serial": serial, "changes": changes, "reseed": reseed})))


class BashKernel(PipedKernel):
    """An interactive shell, since only that kind drops all of a cell at an interrupt, and lives on."""

    async def launch(self, cwd: str, variables: Variables) -> None:
        report = f"""builtin printf '{{"serial":%d,"status":%d}}\\n' "$__paddock_serial" "$?" >&{self.reports.far}"""
        prompt = shlex.quote(f"{{ {report}; PS1= PS2=; }} 2>/dev/null")
        await self.spawn_piped("/bin/bash", "--norc", "--noediting", "-i", cwd=cwd, variables=variables)
        await self.write(f"unset HISTFILE; set +o history; __paddock_serial=0; readonly PROMPT_COMMAND={prompt}")

    async def source(self, code: str, emit: Emit) -> None:
        path = os.path.join(self.folder, "cell")
        if not self.ending:
            with open(path, "wb") as file:
                file.write(encode(code))
        await self.ask(lambda serial: self.write(f"__paddock_serial={serial}; builtin source {path} </dev/null"), emit)

    async def run(self, code: str, emit: Emit) -> None:
        await self.count(emit)
        await self.source(code, emit)

    async def adjust(self, changes: Changes, reseed: bool) -> None:
        lines = ["RANDOM=$SRANDOM"] if reseed else []
        for name, value in changes.items():
            if SHELL_NAME.fullmatch(name):
                lines.append(f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}")
        await self.source("\n".join(lines), discard)

    def outcome(self, report: Event) -> Event | None:
        status = report["status"]
        return failure("ExitStatus", str(status), f"the last command ended with status {status}") if status else None


def encode(text: str) -> bytes:
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:  # half a surrogate pair, which JSON allows
        return text.encode(errors="replace")
