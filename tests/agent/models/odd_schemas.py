"""Schemas of the kinds that MCP servers emit, each with arguments that it takes and refuses."""

from typing import NamedTuple

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


class Case(NamedTuple):
    schema: dict
    takes: list
    refuses: list = ()
    """Those that the portable form must still refuse."""
    says: str = ""
    """What the portable form must tell the model, in place of a rule."""


def one(member, takes, refuses=(), says="", **beside):
    """A tool with one argument."""
    schema = {"type": "object", "properties": {"a": member}, "required": ["a"], **beside}
    return Case(schema, [{"a": v} for v in takes], [{"a": v} for v in refuses], says)


def matching(pattern, *values, **more):
    return one(TEXT | {"pattern": pattern}, *values, **more)


def form(action, **members):
    properties = {"action": {"type": "string", "const": action}, **members}
    return {"type": "object", "properties": properties, "required": list(properties)}


CASES = {
    "a pattern that may match anywhere": matching(r"\d{4}", ["in\n2027\nor so"], ["twenty"]),
    "a pattern for the start": matching("^https?://", ["https://a.b/\nc"], [" http://a.b"]),
    "a pattern for the end": matching(r"\.csv$", ["a\nb.csv"], ["a.csv.gz", "abcsv"]),
    "alternatives that are anchored apart": matching("^a|b$", ["ax", "xb"], ["xa", "bx"]),
    "escapes that no grammar has": matching(r"^(?:[a-z\-\.]+\/)?\d+$", ["a-b./1", "7"], ["a,/1"]),
    "a class of all letters": matching(r"^\w+$", ["José"], says=r"/^\\w+$/"),
    "a pattern for any sign": matching(r"\S", ["one\ntwo"], says=r"/\\S/"),
    "a look ahead": matching(r"^(?!\.)[a-z.]+$", ["a.b"], says="(?!"),
    "a class of Unicode's": matching(r"^\p{L}+$", ["é"], says="p{L}"),
    "a broken pattern": matching("*(", ["x"], says="*("),
    "a long count": matching("^[a-z]{1,5000}$", ["abc"], says="{1,5000}"),
    "a long text": one(TEXT | {"minLength": 1, "maxLength": 4000}, ["x"], [""], "maxLength: 4000"),
    "many long texts": one(
        {"type": "array", "maxItems": 1000, "items": TEXT | {"maxLength": 1000}}, [["x"]], [[1]]
    ),
    "an array without items": one({"type": "array"}, [[1, "x", {}, []]], ["x"]),
    "an array or null": one({"type": ["array", "null"]}, [[1], None], [1]),
    "an array in a union": one({"anyOf": [{"type": "array"}, TEXT]}, [[1], "x"], [1]),
    "a tuple": one(
        {"type": "array", "prefixItems": [TEXT, WHOLE], "minItems": 2, "maxItems": 2},
        [["x", 1]],
        [["x"], ["x", None]],
        "in order",
    ),
    "an older tuple": one({"type": "array", "items": [TEXT, WHOLE]}, [["x", 1, None]], ["x"]),
    "anything, as true": one(True, [1, "x", None, {}]),
    "a type that is none": one({"type": "any"}, [1, "x"]),
    "a type of Python's": one({"type": "int"}, [1], ["x"]),
    "a nullable of OpenAPI's": one(TEXT | {"nullable": True, "enum": ["x"]}, ["x", None], ["y"]),
    "an optional of Zod's": one({"anyOf": [{"not": {}}, TEXT]}, ["x"], [1]),
    "a bound of draft 4": one(WHOLE | {"minimum": 0, "exclusiveMinimum": True}, [1], [0]),
    "a bound past 64 bits": one(WHOLE | {"maximum": 2**64}, [2**40], ["x"]),
    "keys by pattern": one(
        {"type": "object", "patternProperties": {"^x-": TEXT}, "additionalProperties": False},
        [{"x-a": "b"}],
        says="^x-",
    ),
    "a map": one({"type": "object", "additionalProperties": WHOLE}, [{"k": 1}], [{"k": "x"}]),
    "a reference": one(
        {"$ref": "#/$defs/Size", "description": "Of the cup."},
        ["S"],
        ["XL"],
        "Of the cup. A size.",
        **{"$defs": {"Size": TEXT | {"enum": ["S", "M"], "description": "A size."}}},
    ),
    "an older reference": one(
        {"allOf": [{"$ref": "#/definitions/a~1b"}]},
        [1],
        ["x"],
        definitions={"a/b": WHOLE},
        **{"$schema": "http://json-schema.org/draft-07/schema#"},
    ),
    "a reference to nothing": one({"$ref": "#/$defs/Gone"}, [1, {}]),
    "a reference to the whole": Case(
        {"type": "object", "properties": {"name": TEXT, "parent": {"$ref": "#"}}},
        [{"name": "a", "parent": {"name": "b", "parent": {}}}],
        [{"parent": 1}],
    ),
    "a tree at the top": Case(
        {
            "$ref": "#/$defs/Node",
            "$defs": {
                "Node": {
                    "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/Node"}}},
                    "required": ["kids"],
                }
            },
        },
        [{"kids": [{"kids": [{"kids": []}]}]}],
        [{}, {"kids": [1]}],
    ),
    "a union at the top": Case(
        {"oneOf": [form("get", id=WHOLE), form("find", query=TEXT)]},
        [{"action": "get", "id": 1}, {"action": "find", "query": "x"}],
        [{"id": 1}, {"action": "drop"}, {"action": "get", "id": "x"}],
        r"action=\"get\" and id; action=\"find\" and query",
    ),
    "one argument or the other": Case(
        {
            "type": "object",
            "properties": {"id": WHOLE, "url": TEXT},
            "anyOf": [{"required": ["id"]}, {"required": ["url"]}],
        },
        [{"id": 1}, {"url": "x"}],
        [{"id": "x"}],
        "Give one of: id; url.",
    ),
    "parts at the top": Case(
        {"allOf": [form("get"), {"properties": {"id": WHOLE}, "required": ["id"]}]},
        [{"action": "get", "id": 1}],
        [{"action": "get"}, {"id": 1}],
    ),
    "a condition at the top": Case(
        form("get") | {"if": {"required": ["id"]}, "then": {"required": ["key"]}, "not": TEXT},
        [{"action": "get"}],
        says="then: ",
    ),
    "a requirement of draft 3": Case(
        {"properties": {"a": TEXT | {"required": True}, "b": TEXT | {"required": False}}},
        [{"a": "x"}],
        [{"b": "x"}],
    ),
    "a requirement that is not described": Case({"required": ["a"]}, [{"a": 1}], [{}]),
    "arguments named like keywords": Case(
        {"properties": {"pattern": TEXT, "items": WHOLE, "anyOf": TEXT, "type": TEXT}},
        [{"pattern": "x", "items": 1, "anyOf": "y", "type": "array"}],
        [{"items": "x"}],
    ),
    "nulls for what is left out": Case({"properties": None, "required": None}, [{}]),
    "nothing at all": Case({}, [{}]),
}
