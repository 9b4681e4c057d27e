"""Tools' schemas, in forms that providers take."""

import json
from dataclasses import replace

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pawl
from pawl.core.messages import ToolSchema
from pawl.formats.json_schema import as_object, plain
from tests.support.server import Fail, done

BY_ID = {"properties": {"id": {"type": "integer"}, "by": {"const": "id"}}, "required": ["id", "by"]}
BY_NAME = {
    "properties": {"name": {"type": "string"}, "by": {"const": "name"}},
    "required": ["name", "by"],
}


@pytest.mark.parametrize("combiner", ["anyOf", "oneOf"])
@pytest.mark.parametrize("fit", [as_object, lambda schema: plain(as_object(schema))])
def test_a_choice_at_the_top_becomes_one_object_that_takes_each(combiner, fit):
    fitted = fit({combiner: [{"$ref": "#/$defs/a"}, BY_NAME], "$defs": {"a": BY_ID}})
    assert (fitted["type"], fitted["required"]) == ("object", ["by"])
    assert combiner not in fitted
    assert "id and by; name and by" in fitted["description"]
    jsonschema.validate({"id": 1, "by": "id"}, fitted)
    jsonschema.validate({"name": "a", "by": "name"}, fitted)
    assert not jsonschema.Draft202012Validator(fitted).is_valid({"id": "a", "by": "id"})


def test_all_of_needs_what_each_part_needs():
    assert as_object({"allOf": [BY_ID, BY_NAME]})["required"] == ["id", "by", "name"]


def test_references_that_never_end_give_a_small_schema():
    twice = {"properties": {"left": {"$ref": "#"}, "right": {"$ref": "#"}}}
    assert len(json.dumps(plain(twice))) < 20_000
    assert as_object({"$ref": "#"})["type"] == "object"


KEYS = st.sampled_from(
    ["type", "properties", "required", "anyOf", "oneOf", "allOf", "$ref", "items", "enum", "a"]
)
LEAVES = st.sampled_from(["#", "#/a", "object", "array", "null", "a", 1, True, None])
VALUES = st.recursive(LEAVES, lambda one: st.lists(one, max_size=3) | st.dictionaries(KEYS, one))


@given(st.dictionaries(KEYS, VALUES))
def test_any_schema_becomes_an_object(schema):
    fitted = as_object(schema)
    assert (fitted["type"], {"anyOf", "oneOf", "allOf", "$ref"} & set(fitted)) == ("object", set())
    assert isinstance(fitted["properties"], dict)
    assert plain(fitted)["type"] == "object"


@pytest.mark.parametrize(
    ("message", "left"),
    [
        ("tools.{at}.custom.input_schema: JSON schema is invalid.", {"good"}),
        ("Invalid schema for function 'bad': array schema missing items.", {"good"}),
        ("tools.function.parameters is not a valid moonshot flavored json schema", set()),
    ],
)
def test_a_tool_that_a_provider_still_refuses_is_left_out_by_name(agent, server, message, left):
    def offered(number):
        return [tool["function"]["name"] for tool in server.requests[number]["tools"]]

    def refuse():
        return Fail(400, {"error": {"message": message.format(at=offered(0).index("bad"))}})

    base = pawl.tool(name="x")(lambda: "")
    tools = [replace(base, schema=ToolSchema(n, n, as_object({}), True)) for n in ("good", "bad")]
    assert agent(refuse, done(), tools=tools).status == "completed"
    assert set(offered(-1)) & {"good", "bad"} == left
    assert "run_command" in offered(-1)
    assert "bad" in agent.of("warning")[0].message
