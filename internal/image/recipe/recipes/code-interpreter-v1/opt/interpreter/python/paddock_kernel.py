"""Starts an IPython kernel on the connection file that is its argument."""

import importlib
import sys

from ipykernel.kernelapp import IPKernelApp

import paddock_formats
from paddock_capture import Capture

OPTIONS = ["--colors=NoColor", "--HistoryManager.enabled=False", "--IPKernelApp.capture_fd_output=False"]


def main() -> None:
    importlib.import_module("paddock_upkeep")  # while its folder is on the path
    del sys.path[0]
    app = IPKernelApp.instance()
    app.initialize(["-f", sys.argv[1], *OPTIONS])
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        app.shell.events.register("post_execute", Capture(descriptor, stream).drain)
    sys.argv = [""]  # as at Python's prompt, so that argparse finds nothing
    paddock_formats.register(app.shell)
    app.start()


if __name__ == "__main__":
    main()
