"""Starts an IPython kernel on the connection file that is its argument."""

import importlib
import sys

from ipykernel.kernelapp import IPKernelApp

import paddock_formats


def main() -> None:
    importlib.import_module("paddock_upkeep")  # while its folder is on the path
    del sys.path[0]
    app = IPKernelApp.instance()
    app.initialize(["-f", sys.argv[1], "--colors=NoColor", "--HistoryManager.enabled=False", "--IPKernelApp.quiet=True"])
    sys.argv = [""]  # as at Python's prompt, so that argparse finds nothing
    paddock_formats.register(app.shell)
    app.start()


if __name__ == "__main__":
    main()
