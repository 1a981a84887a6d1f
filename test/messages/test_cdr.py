"""The codec is checked against rosbags, which builds whole messages."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vdp_control.messages.cdr import (
    JOINT_STATE,
    STAMP,
    BadMessage,
    Decoder,
    Encoder,
    Field,
    serialise,
    typestore,
)

numbers = st.floats(allow_nan=False)
names = st.lists(st.text(max_size=9), min_size=1, max_size=5, unique=True)


def joint_state(name, position, velocity=(), frame="", little_endian=True):
    types = typestore().types
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](3, 4), frame)
    arrays = (np.array(values, float) for values in (position, velocity, ()))
    message = types[JOINT_STATE](header, list(name), *arrays)
    return bytes(typestore().serialize_cdr(message, JOINT_STATE, little_endian=little_endian))


@given(names, st.data())
def test_one_decoder_follows_changing_layouts(name, data):
    decoder = Decoder(JOINT_STATE, [*STAMP, *(Field("velocity", joint) for joint in name)])
    for _ in range(3):
        order = data.draw(st.permutations([*name, "another joint"]))
        values = {joint: data.draw(numbers) for joint in order}
        position = data.draw(st.sampled_from([[], [1.0] * len(order)]))
        frame, little = data.draw(st.text(max_size=5)), data.draw(st.booleans())
        raw = joint_state(order, position, list(values.values()), frame, little)
        assert decoder.decode(raw) == (3, 4, *(values[joint] for joint in name))


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["ab", "ba", "bc", "a", "cab"]),
            st.text("xy", max_size=4),
            st.booleans(),
            st.sampled_from([0, 9, 99]),
        ),
        min_size=1,
    )
)
def test_a_batch_decodes_like_its_messages(shapes):
    decoder = Decoder(JOINT_STATE, [*STAMP, Field("header.frame_id"), Field("position", "a")])
    raws = [
        joint_state(name, np.arange(len(name)) + k, (), frame, little)[: -cut or None]
        for k, (name, frame, little, cut) in enumerate(shapes)
    ]
    columns, faults = decoder.decode_all(raws)
    bad = {row for fault in faults for row in fault.rows}
    for k, raw in enumerate(raws):
        if k in bad:
            with pytest.raises(BadMessage):
                decoder.decode(raw)
        else:
            assert tuple(column[k] for column in columns) == decoder.decode(raw)


def test_names_of_equal_length_are_not_mistaken_for_each_other():
    decoder = Decoder(JOINT_STATE, [Field("position", "a")])
    assert decoder.decode(joint_state("ab", [1, 2])) == (1,)
    assert decoder.decode(joint_state("ba", [1, 2])) == (2,)


@given(names, st.text(max_size=9), st.data())
def test_encoder_writes_the_same_bytes(name, frame, data):
    values = [data.draw(numbers) for _ in name]
    fields = [*(Field("position", joint) for joint in name), *STAMP]
    raw = Encoder(JOINT_STATE, fields, {"header.frame_id": frame}).encode(*values, 3, 4)
    assert raw == joint_state(name, values, frame=frame)


def test_every_standard_type_serialises():
    for msgtype in typestore().fielddefs:
        raw = serialise(msgtype, {})
        message = typestore().deserialize_cdr(raw, msgtype)
        assert bytes(typestore().serialize_cdr(message, msgtype)) == raw


def test_a_field_behind_an_array_of_messages():
    msgtype, types = "std_msgs/msg/Float64MultiArray", typestore().types
    dimensions = [types["std_msgs/msg/MultiArrayDimension"](label, 2, 1) for label in ("a", "rows")]
    message = types[msgtype](types["std_msgs/msg/MultiArrayLayout"](dimensions, 0), np.arange(4.0))
    raw = bytes(typestore().serialize_cdr(message, msgtype))
    assert Decoder(msgtype, [Field("data", 2)]).decode(raw + b"\0\0\0") == (2,)


@pytest.mark.parametrize(
    ("raw", "complaint"),
    [
        (joint_state("bc", [1, 2]), r"'a' once in `name`, got \['b', 'c'\]"),
        (joint_state("aa", [1, 2]), "once"),
        (joint_state("ab", [1]), "2 values in `position`, got 1"),
        (joint_state("ab", [1, 2])[:-12], "bytes"),
        (b"", "CDR"),
    ],
)
def test_a_bad_message_says_what_was_expected(raw, complaint):
    with pytest.raises(BadMessage, match=complaint):
        Decoder(JOINT_STATE, [Field("position", "a")]).decode(raw)


@given(st.integers(0, 63), st.binary(min_size=1, max_size=4))
def test_damage_raises_nothing_but_bad_message(offset, junk):
    raw = joint_state("ab", [1, 2])
    try:
        values = Decoder(JOINT_STATE, [Field("position", "a")]).decode(
            raw[:offset] + junk + raw[offset + len(junk) :]
        )
    except BadMessage as error:
        assert "expected" in str(error)
    else:
        assert len(values) == 1
