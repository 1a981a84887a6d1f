import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vdp_control.scoring.durations import Durations


@given(st.lists(st.floats(1e-5, 100), min_size=1, max_size=300))
def test_percentiles_are_rounded_up_by_at_most_one_percent(seconds):
    durations = Durations()
    for duration in seconds:
        durations.add(duration)
    exact = 1e6 * np.percentile(seconds, [50, 99, 100], method="inverted_cdf")
    ratios = np.array(list(durations.summary().values())) / exact
    assert (ratios > 0.999).all()
    assert (ratios < [1.011, 1.011, 1.001]).all()


def test_durations_beyond_the_bins_are_counted():
    durations = Durations()
    assert durations.summary() == {}
    for seconds in (0, -1, float("nan"), 1e9):
        durations.add(seconds)
    assert (durations.count, durations.longest) == (4, 1e9)
