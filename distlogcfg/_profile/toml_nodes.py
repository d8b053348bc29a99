"""Reads a profile or a dictConfig that is written in TOML.

The parser keeps no lines, so a mistake in a value is named by its keys.
"""

import sys

from .nodes import MAX_DEPTH, Node, from_python
from .problems import Invalid

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def parse(text: str, path: str) -> Node:
    try:
        return from_python(tomllib.loads(text), path)
    except ValueError as error:
        raise Invalid(path, f"invalid TOML: {error}") from None
    except RecursionError:
        raise Invalid(path, f"nesting passes the limit of {MAX_DEPTH} levels") from None
