import collections
import dataclasses
import datetime
import decimal
import enum
import ipaddress
import pickle
import random
import uuid
from typing import Annotated, Any, Literal

import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

import handrail as hr
from tests.oracles import walk


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel, extra="allow"):
    kind: Literal["dog"]


class Home(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")
    next_door: "Home | None" = None


@dataclasses.dataclass
class Point:
    x: float = 0


Colour = enum.Enum("Colour", {"RED": "red"})
Level = enum.IntEnum("Level", {"LOW": 1})


class Empty(BaseModel):
    pass


class Hen(BaseModel):
    kind: Literal["hen"] = Field("hen", alias="k")


class Fox(BaseModel):
    kind: Literal["fox"] = Field("fox", alias="k")


class Nested(BaseModel):
    first: int = Field(validation_alias=pydantic.AliasPath("names", 0))


class Order(BaseModel, str_strip_whitespace=True):
    name: str = Field(min_length=1)
    colour: Colour
    stock: dict[Colour, list[Point]]
    price: decimal.Decimal | None = Field(ge=0)
    notes: dict[str, Any]
    at: datetime.datetime


def checked(annotation, **rules):
    return Annotated[annotation, AfterValidator(lambda value: value), Field(**rules)]


TYPES = [
    *(Home, Point, Colour, int | None, list[str], tuple[int, bool], set[int], dict[int, bool], bytes),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, pydantic.NaiveDatetime),
    *(
        uuid.UUID,
        pydantic.UUID4,
        pydantic.HttpUrl,
        pydantic.AnyUrl,
        ipaddress.IPv6Address,
        pydantic.IPvAnyAddress,
    ),
    *(decimal.Decimal, pydantic.condecimal(gt=0, max_digits=5, decimal_places=2), pydantic.StrictInt),
    Annotated[float, Field(gt=0, lt=1)],
    dict[Annotated[str, Field(pattern="^a")], int],
    *(Order, pydantic.Base64UrlBytes, frozenset[Any], dict[uuid.UUID, int], dict[datetime.date, int]),
]


@pytest.mark.parametrize("annotation", TYPES, ids=str)
def test_output_validates_as_the_type(annotation):
    constraint = hr.json_schema(annotation)
    for seed in range(3):
        text = walk(constraint, random.Random(seed), steps=10)
        assert constraint.parse(text) == pydantic.TypeAdapter(annotation).validate_json(text)


def test_undeclared_keys_need_a_model_that_allows_extras():
    constraint = pickle.loads(pickle.dumps(hr.json_schema(Home)))
    assert constraint.parse('{"pet":{"kind":"dog","x":1}}').pet.x == 1
    assert not constraint.matches('{"pet":{"kind":"cat","lives":1,"x":1}}')


def test_a_validator_that_refuses_is_an_error_and_not_a_value():
    even = Annotated[int, pydantic.AfterValidator(lambda number: number if number % 2 == 0 else int("odd"))]
    with pytest.raises(hr.HandrailError, match="a validator refused"):
        hr.json_schema(even).parse("3")


LONG_DECIMAL = Annotated[decimal.Decimal, Field(max_digits=30, decimal_places=2)]
ORDER = (
    '{"name":"%s","colour":"red","stock":{"red":[{"x":1e-9}]},"price":1234567890123.45,'
    '"notes":{"é":[{"a":1}]},"at":"2020-02-29T10:00:00Z"}'
)


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (Annotated[int, AfterValidator(abs), Field(le=5)], "5", "99"),
        (Annotated[int, BeforeValidator(abs), Field(ge=1, le=5)], "1", "0"),
        (Annotated[int | float, Field(gt=1)], "1.5", "1"),
        (checked(int | None, multiple_of=2), "4", "3"),
        (checked(decimal.Decimal, max_digits=3), "123", "1234"),
        (checked(str, pattern="^a", max_length=2), '"ab"', '"b"'),
        (checked(dict[str, int], min_length=1), '{"a":1}', "{}"),
        (checked(set[int], max_length=1), "[1]", "[1,2]"),
        (Annotated[Hen | Fox, Field(discriminator="kind")], '{"k":"fox"}', "{}"),
        (Annotated[Hen | Fox, Field(discriminator="kind")], '{"k":"hen"}', '{"k":"hen","x":1}'),
        (dict[pydantic.PositiveInt, int], '{"10":1}', '{"0":1}'),
        (dict[checked(int, ge=3, lt=12), int], '{"11":1}', '{"12":1}'),
        (dict[decimal.Decimal, int], '{"1.5":1}', '{"a":1}'),
        (dict[int | None, int], '{"-1":1}', '{"null":1}'),
        (collections.Counter[int], '{"1":1}', '{"a":1}'),
        (pydantic.condecimal(max_digits=2, decimal_places=2), "0.25", "0"),
        (dict[Level, int], '{"1":1}', '{"2":1}'),
        (dict[Literal["a", "b"] | int, int], '{"a":1,"2":1}', '{"c":1}'),
        (Annotated[str, Field(pattern=r"^\D\W$")], '"a-"', '"aé"'),
        (Annotated[str, Field(pattern=r"^[^\d]+$")], '"é"', '"٣"'),
        (Annotated[str, Field(pattern=r"^\S+$")], '"é"', r'"\u0085"'),
        (Annotated[bytes, Field(max_length=2)], '"ab"', '"éé"'),
        (Annotated[pydantic.SecretStr, Field(min_length=2)], '"ab"', '"a"'),
        (pydantic.Base64UrlBytes, '"-_8="', '"a"'),
        (set[Any], '[1,"a",null]', "[[]]"),
        (list[Empty], "[{}]", '[{"zzz":1}]'),
        (Empty, "{}", '{"zzz":1}'),
        (Order, ORDER % "Zoë B", ORDER % " "),
    ],
)
def test_a_rule_that_pydantics_own_schema_loses_is_kept(annotation, good, bad):
    constraint = hr.json_schema(annotation)
    assert constraint.parse(good) == pydantic.TypeAdapter(annotation).validate_json(good)
    assert not constraint.matches(bad)


@pytest.mark.parametrize(
    ("annotation", "exact", "rounded"),
    [
        (LONG_DECIMAL, '"12345678901234567890.12"', "12345678901234567890.12"),
        (decimal.Decimal, "123456789.123456", "123456789012345.123456"),
    ],
)
def test_a_decimal_loses_no_digits(annotation, exact, rounded):
    constraint = hr.json_schema(annotation)
    assert constraint.parse(exact) == decimal.Decimal(exact.strip('"'))
    assert not constraint.matches(rounded)


@pytest.mark.parametrize(
    "annotation",
    [
        *(
            object(),
            3,
            pydantic.PastDate,
            complex,
            pydantic.Json[int],
            pydantic.Base64Str,
            Nested,
            set[Point],
        ),
        *(pydantic.ImportString, list[pydantic.ImportString[int]], dict[pydantic.ImportString, int]),
        *(dict[Literal[1, 2], int], dict[pydantic.conint(ge=5), int], dict[tuple[int, int], int]),
        Annotated[str, Field(pattern="[[:alpha:]]")],
        checked(datetime.date, gt=datetime.date(2020, 1, 1)),
    ],
)
def test_what_cannot_be_enforced_is_refused(annotation):
    with pytest.raises(hr.ConstraintError):
        hr.json_schema(annotation)
