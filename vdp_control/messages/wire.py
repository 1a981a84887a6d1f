"""One entry of a wiring file, as it is written."""

import re
from typing import Annotated, Any, Self

import pydantic

from vdp_control.errors import InputError
from vdp_control.reading.fields import Finite, Positive, Section, Whole

MAX_INDEX = 9999
TOPIC_KEYS = frozenset({"frame", "timeout", "speed", "max_lead"})
"""These are of the topic, so one of its entries can state them for all."""
_SECTIONS = {
    "constant": ("references", "signals"),
    "initial": ("references", "signals"),
    "timeout": ("references", "signals", "sensors"),
    "speed": ("references",),
    "max_lead": ("references",),
    "world": ("states", "sensors", "references", "signals"),
    "fixed": ("inputs",),
}


class Wire(Section):
    """Where one state, sensor, reference, signal or input is on the robot."""

    never_blank = ("scale", "offset", "joint", "field", "frame", *_SECTIONS.keys() - {"constant"})

    topic: str = ""
    type: str = ""
    field: Annotated[str, pydantic.Field(max_length=1000)] = ""
    joint: str = ""
    index: Annotated[Whole, pydantic.Field(ge=0, le=MAX_INDEX)] | None = None
    scale: Finite = 1.0
    offset: Finite = 0.0
    shared: bool = False
    frame: Annotated[str, pydantic.Field(max_length=255)] = ""
    constant: Finite | None = None
    initial: Finite | None = None
    timeout: Positive | None = None
    speed: Positive | None = None
    max_lead: Positive | None = None
    world: bool = False
    fixed: dict[str, Any] = pydantic.Field(default_factory=dict)

    @pydantic.model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.constant is not None:
            if self.model_fields_set != {"constant"}:
                raise InputError("a constant takes no other key")
        elif not self.topic or not self.type:
            raise InputError("give `topic` and `type`, as in {topic: /speed, type: Float64}")
        elif not re.fullmatch(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", self.topic, re.ASCII):
            raise InputError(f"topic: {self.topic!r} is not a ROS name such as /robot/odom")
        if not self.scale:
            raise InputError("scale: must not be 0")
        return self

    def check_section(self, section: str) -> None:
        """Raise InputError for a key that has no meaning in a section of the file."""
        for key, sections in _SECTIONS.items():
            if key in self.model_fields_set and section not in sections:
                kinds = " or ".join(f"{'an' if s == 'inputs' else 'a'} {s[:-1]}" for s in sections)
                raise InputError(f"only {kinds} can have `{key}`")
