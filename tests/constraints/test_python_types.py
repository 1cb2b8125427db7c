import dataclasses
import datetime
import decimal
import enum
import ipaddress
import pickle
import random
import uuid
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import BaseModel, Field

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


@pytest.mark.parametrize("annotation", [object(), 3, pydantic.PastDate])
def test_what_cannot_be_enforced_is_refused(annotation):
    with pytest.raises(hr.ConstraintError):
        hr.json_schema(annotation)
