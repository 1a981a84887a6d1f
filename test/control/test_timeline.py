import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from vdp_control.control.timeline import Timeline

PERIOD = 10
EVENTS = st.tuples(st.sampled_from(["give", "look", "step"]), st.integers(-3, 45), st.booleans())


@settings(max_examples=300)
@given(st.lists(EVENTS, max_size=40), st.booleans(), st.sampled_from([0, 7, 20]))
def test_rows_that_were_prepared_are_those_that_would_be_computed(events, previewed, delay):
    prepared = Timeline("reference", [previewed, False], PERIOD, 3)
    prepared.give([0, 0], None, 0, 0)
    plain, now = copy.deepcopy(prepared), 100
    for value, (kind, ahead, second) in enumerate(events):
        if kind == "look":
            prepared.rows(now + abs(ahead), delay)
        elif kind == "give":
            for timeline in (prepared, plain):
                timeline.give([value], [int(second)], now + ahead, now)
        else:
            now += abs(ahead) // 2
            for timeline in (prepared, plain):
                timeline.advance(now)
            rows = prepared.rows(now, delay)
            assert rows == copy.deepcopy(plain).rows(now, delay)
            assert set(rows[1::2]) == {plain.values[1]}
