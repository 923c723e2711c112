"""The JSON Schema for editors, under a real validator."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

REPOSITORY = Path(__file__).resolve().parents[2]
SCHEMA = json.loads((REPOSITORY / "config/schema.json").read_text())
EXAMPLES = [*REPOSITORY.glob("config/*.yaml"), *REPOSITORY.glob("deploy/**/config.yaml")]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_every_example_is_valid(example):
    jsonschema.validate(yaml.safe_load(example.read_text()), SCHEMA)


@pytest.mark.parametrize(
    "text",
    [
        "evnets: []",
        "events: [{event: cs, nmae: x}]",
        "events: [{set: ipc, name: x}]",
        "host: {by: socket}",
        "cgroups: {include: [system.slice]}",
        "cgroups: {retention: 300}",
        "ratios: {a b: cycles}",
        "ratios: {a: [cycles]}",
        "otlp: {protocol: http/json}",
    ],
)
def test_a_mistake_is_flagged(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), SCHEMA)
