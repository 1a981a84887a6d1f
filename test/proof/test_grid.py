import numpy as np

from vdp_control.proof.grid import Grid


def test_a_box_is_covered_just_if_it_is_inside_and_every_cell_that_it_meets_is_proved():
    rng, counts = np.random.default_rng(0), (4, 3, 5)
    grid = Grid(3, 5, 60)
    grid.counts[:], grid.edges[:], grid.proved[:] = counts, np.arange(6), rng.random(60) < 0.9
    answers = []
    for box in np.sort(rng.uniform(-0.2, np.array(counts)[:, None] + 0.2, (500, 3, 2))):
        met = tuple(slice(int(low), int(high) + 1) for low, high in box)
        inside = (box[:, 0] >= 0).all() and (box[:, 1] <= counts).all()
        answers.append(inside and grid.proved.reshape(counts)[met].all())
        assert grid.covers(box, False) == grid.covers(box, True) == answers[-1]
    assert 50 < sum(answers) < 450 and not grid.demand[grid.proved].any()
    assert not grid.covers(np.full((3, 2), np.nan), False)
