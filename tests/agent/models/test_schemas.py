import copy
import json
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from agent.models.patterns import anchored
from agent.models.schemas import portable
from tests.agent.models.odd_schemas import CASES, TEXT
from tests.properties import quick


def nodes(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    for each in [*inner, schema.get("items"), schema.get("additionalProperties")]:
        if isinstance(each, dict):
            yield from nodes(each)


def assert_portable(schema):
    Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object"
    assert isinstance(schema["properties"], dict)
    assert not schema.keys() & {"anyOf", "enum"}
    for node in nodes(schema):
        assert not node.keys() & {"$ref", "$defs", "$schema", "oneOf", "allOf", "not"}
        assert "array" not in node.get("type", ()) or node["items"]
        assert re.fullmatch(r"\^.*\$", node.get("pattern", "^$"), re.S)
        assert set(node.get("required", ())) <= node.get("properties", {}).keys()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_schema_becomes_portable_and_keeps_its_meaning(case):
    before = copy.deepcopy(case.schema)

    schema = portable(case.schema)

    assert_portable(schema)
    judge = Draft202012Validator(schema)
    assert [each for each in case.takes if not judge.is_valid(each)] == []
    assert [each for each in case.refuses if judge.is_valid(each)] == []
    assert case.says in json.dumps(schema)
    assert case.schema == before


def test_a_plain_schema_is_sent_as_it_is():
    member = {"anyOf": [TEXT | {"enum": ["a", "b"]}, {"type": "null"}], "default": None}
    schema = {
        "type": "object",
        "properties": {"b": member, "a": TEXT | {"pattern": "^[a-z]+$", "description": "A word."}},
        "required": ["a"],
    }

    assert portable(schema) == schema
    assert portable(schema | {"additionalProperties": False}) == schema
    assert portable(schema | {"additionalProperties": TEXT})["additionalProperties"] == TEXT
    assert list(portable(schema)["properties"]) == ["b", "a"]
    assert portable({}) == {"type": "object", "properties": {}}


def test_references_that_multiply_stay_small():
    levels = {
        str(n): {"properties": {name: {"$ref": f"#/$defs/{n + 1}"} for name in "abcdefgh"}}
        for n in range(500)
    }
    last = {"last": {"$ref": "#/$defs/Size"}}
    schema = {"properties": levels["0"]["properties"] | last}

    sent = portable(schema | {"$defs": levels | {"Size": {"enum": ["S"]}}})

    assert len(list(nodes(sent))) < 3000
    assert sent["properties"]["last"] == {"enum": ["S"]}


def test_unions_beside_nested_arrays_stay_small():
    schema = TEXT
    for _ in range(12):
        schema = {"type": "array", "items": schema, "anyOf": [{"maxItems": n} for n in range(9)]}

    assert len(list(nodes(portable({"properties": {"a": schema}})))) == 14


KEYWORDS = st.sampled_from(
    [
        *("type", "properties", "required", "additionalProperties", "items", "prefixItems", "a"),
        *("anyOf", "oneOf", "allOf", "not", "$ref", "nullable", "enum", "const", "pattern"),
        *("description", "minimum", "exclusiveMinimum", "maxItems"),
    ]
)
LEAVES = st.sampled_from([None, True, False, 0, 2.5, "a", "#", "#/items", "array", "object", "("])
ANY_JSON = st.recursive(LEAVES, lambda v: st.lists(v, max_size=3) | st.dictionaries(KEYWORDS, v))


@quick
@given(st.dictionaries(KEYWORDS, ANY_JSON))
def test_whatever_a_server_calls_a_schema_becomes_one(schema):
    assert_portable(portable(schema))


SIGNS = [*"ab1.^$|()*+?-]", "(?:", "[a-", "[^a", "[", r"\d", r"\.", r"\-", r"\^", "{2}", "{1,}"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@quick
@given(
    st.lists(st.sampled_from(SIGNS), max_size=7).map("".join),
    st.lists(st.text("ab1.-^\n", max_size=4).filter(lambda t: not t.endswith("\n")), min_size=8),
)
@example(r"^[a\-1]|\^$", ["-", "b", "b^", "\n^"])
def test_an_anchored_pattern_matches_the_same_strings(pattern, texts):
    if (plain := anchored(pattern)) is not None:
        assert [bool(re.fullmatch(plain, t)) for t in texts] == [
            bool(re.search(pattern, t)) for t in texts
        ]
