"""`distlogcfg schema`: prints the JSON Schema of a profile."""

import argparse
import json

from .._profile.keys import PROFILE


def schema(arguments: argparse.Namespace) -> int:
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "distlogcfg profile"}
    plain = {
        "required": ["version"],
        "anyOf": [{"required": [key]} for key in ("handlers", "root", "loggers")],
    }
    # The keys stay on the top level, where editors look. A plain dictConfig file may have others.
    body = {"type": ["object", "null"], "properties": PROFILE.schema["properties"]}
    properties = dict(body["properties"])
    strict = {"propertyNames": {"enum": list(properties)}, "properties": {"loggers": properties["loggers"]}}
    properties["loggers"] = {"description": properties["loggers"]["description"], "type": ["object", "null"]}
    print(json.dumps({**header, **body, "properties": properties, "if": plain, "else": strict}, indent=2))
    return 0
