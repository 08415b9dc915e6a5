"""The C++ headers include only the layers under their own."""

import re
from pathlib import Path

HEADERS = Path(__file__).parents[2] / "cpp" / "include" / "ahuber"
# Folders and top-level headers, lowest first. Those on one line may not include each other.
LAYERS = """
    types
    errors
    options
    inference_options penalized_options
    runtime
    linalg
    model
    stats
    data
    rows
    results
    moments unpenalized penalized
    inference
    distributed
    entry
"""
HEIGHT = {name: height for height, line in enumerate(LAYERS.splitlines()) for name in line.split()}
ENTRY_HEADERS = {"ahuber.hpp", "fit.hpp", "inference.hpp", "moments.hpp", "penalized.hpp"}


def layer(header):
    first = header.removeprefix("detail/").partition("/")[0]
    return "entry" if first in ENTRY_HEADERS else first.removesuffix(".hpp")


def test_includes_point_one_way():
    includes = [
        (path.relative_to(HEADERS).as_posix(), included)
        for path in HEADERS.rglob("*.hpp")
        for included in re.findall(r'#include "(?:ahuber/)?(.*)"', path.read_text(encoding="utf-8"))
    ]
    assert len(includes) > 100
    assert not [
        (header, included)
        for header, included in includes
        if layer(included) != layer(header) and HEIGHT[layer(included)] >= HEIGHT[layer(header)]
    ]
