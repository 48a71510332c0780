"""Prints the JSON Schema of the file format: `python -m sdfg.serializers > serializers/schema.json`."""

import json

from sdfg.serializers.layout import schema

if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
