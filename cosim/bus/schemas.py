"""The protocol's JSON Schemas. `python -m cosim.bus.schemas docs/schemas` writes them."""

import json
import sys
from pathlib import Path
from typing import override

from pydantic.json_schema import GenerateJsonSchema

from cosim.bus import protocol

MESSAGE_TYPES: dict[str, type[protocol.Message]] = {
    "batch.json": protocol.AgentBatch,
    "reply.json": protocol.AgentReply,
    "events.json": protocol.EventBatch,
    "status.json": protocol.StatusMessage,
    "report.json": protocol.VehicleReport,
    "receipt.json": protocol.ReportReceipt,
}
DEFINITION_NAMES = {protocol.NetworkChunk.__name__: "Roads"}  # keys of `$defs` that differ from the Python names


class _SchemaGenerator(GenerateJsonSchema):
    @override
    def normalize_name(self, name: str) -> str:
        return super().normalize_name(DEFINITION_NAMES.get(name, name))


def generate_schemas() -> dict[str, str]:
    """Generate the schema of every message type.

    Returns:
        Each schema's text, by file name.
    """
    schemas = {}
    for file_name, message_type in MESSAGE_TYPES.items():
        schema = message_type.model_json_schema(schema_generator=_SchemaGenerator)
        schemas[file_name] = json.dumps({"$schema": _SchemaGenerator.schema_dialect} | schema, indent=2) + "\n"
    return schemas


if __name__ == "__main__":
    for name, text in generate_schemas().items():
        Path(sys.argv[1], name).write_text(text, "utf-8")
