"""What the server has the kernel do between cells."""

import io
import os
import random
import sys


def adjust(changes: dict[str, str | None], reseed: bool) -> None:
    if reseed:
        random.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        if ssl := sys.modules.get("ssl"):
            ssl.RAND_add(os.urandom(48), 48)
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def warm_up() -> None:
    """Loads what a first table and a first plot need, and leaves no name behind."""
    import pandas
    from matplotlib import pyplot

    table = pandas.DataFrame({"a": [1, 2]})
    table.to_html()
    table.plot(title="a").figure.savefig(io.BytesIO(), format="png")
    pyplot.close("all")
