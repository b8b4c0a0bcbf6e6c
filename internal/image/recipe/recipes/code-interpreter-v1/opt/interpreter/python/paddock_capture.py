"""Makes what programs and C libraries print a part of the cell's output."""

import codecs
import os
import select
import threading
from typing import Any

# One read of this size empties a pipe.
READ_BYTES = 1 << 20


class Capture:
    """Leads a descriptor into one of the kernel's streams. Unlike ipykernel's own, it can be emptied before a cell ends."""

    def __init__(self, descriptor: int, stream: Any) -> None:
        self.pipe, far = os.pipe()
        os.dup2(far, descriptor)  # far stays open, so the pipe never ends
        os.set_blocking(self.pipe, False)
        self.stream, stream.fileno = stream, lambda: descriptor
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.reading = threading.Lock()
        threading.Thread(target=self.follow, daemon=True).start()

    def follow(self) -> None:
        while select.select([self.pipe], [], []):
            self.drain()

    def drain(self) -> None:
        with self.reading:
            try:
                self.stream.write(self.decoder.decode(os.read(self.pipe, READ_BYTES)))
            except BlockingIOError:
                pass
