"""The building blocks of a file's schema: sections, and the kinds of value in them."""

import math
import re
from numbers import Real
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from vdp_control.errors import InputError, unknown_name
from vdp_control.reading.formulas import Expression, evaluate, is_name, parse

MAX_NAME = 64
INFINITY = re.compile(r"\+?([-−]?)(\.?inf|infinity|∞)", re.IGNORECASE)


class Section(BaseModel):
    """A frozen mapping with fixed keys. A key that is None or blank counts as left out."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")
    never_blank: ClassVar[tuple[str, ...]] = ()
    """Keys whose default would do harm if the value had only been forgotten."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in keys:
                raise InputError(unknown_name("key", str(key), keys))
        for key in set(cls.never_blank) & getattr(data, "blank", set()):
            raise InputError(f"`{key}:` is blank; give its value, or remove the key")
        return {key: value for key, value in data.items() if value is not None}


def number(value: Any) -> float:
    """Read a number, an infinity, or a formula of numbers such as `pi/4`."""
    if isinstance(value, str):
        if infinity := INFINITY.fullmatch(value):
            return -math.inf if infinity[1] else math.inf
        try:
            result = float(evaluate(value, {}))
        except InputError as error:
            raise InputError(
                f"expected a number such as 2, 0.5, 1e-5 or pi/4, not {value!r:.60}"
            ) from error
        if not math.isfinite(result):
            raise InputError(f"{value!r:.60} is not a finite number")
        return result
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        raise InputError(f"expected a number, not {value!r:.60}")
    return float(value)


def finite(value: Any) -> float:
    """Read a `number` that is not infinite."""
    if math.isinf(result := number(value)):
        raise InputError(f"must be finite, not {result}")
    return result


def _whole(value: Any) -> int:
    if not (result := finite(value)).is_integer():
        raise InputError(f"expected a whole number, not {result:g}")
    return int(result)


def _name(text: str) -> str:
    if len(text) > MAX_NAME or not is_name(text):
        raise InputError(
            f"a name is up to {MAX_NAME} letters, digits and underscores, and starts with no digit"
        )
    return text


def _formula(value: Any) -> Expression:
    if isinstance(value, Expression):
        return value
    if value is None:
        raise InputError("the formula is missing; write one, or 0")
    if not isinstance(value, str | Real):
        raise InputError(f"expected a formula, not {value!r:.60}")
    return parse(" ".join(str(value).split()))


def _pair(value: Any) -> Any:
    if isinstance(value, str | dict) or not hasattr(value, "__len__") or len(value) != 2:
        raise InputError(f"expected [low, high], with . as the decimal mark, not {value!r:.60}")
    return tuple(value)


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    low, high = pair
    if low > high:
        raise InputError(f"[{low:g}, {high:g}] is reversed; write [{high:g}, {low:g}]")
    if low == high:
        raise InputError(f"[{low:g}, {high:g}] has no width; the first must be below the second")
    return pair


def _weight(value: float) -> float:
    if value < 0:
        raise InputError(f"the weight {value:g} is negative; it must be 0 or more")
    return value


Name = Annotated[str, AfterValidator(_name)]
Formula = Annotated[
    Expression, PlainValidator(_formula), PlainSerializer(lambda formula: formula.text)
]
Number = Annotated[float, BeforeValidator(number)]
Finite = Annotated[float, BeforeValidator(finite)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(finite)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(finite)]
Whole = Annotated[int, BeforeValidator(_whole)]
Weight = Annotated[Finite, AfterValidator(_weight)]
Interval = Annotated[tuple[Number, Number], BeforeValidator(_pair), AfterValidator(_ordered)]
FiniteInterval = Annotated[tuple[Finite, Finite], BeforeValidator(_pair), AfterValidator(_ordered)]
