"""What makes a figure readable: labels that differ, and axes that have ticks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbandit.reporting import drawing, figures
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.measures import REGRET
from recbandit_tuning.sweep.trial import Setting, Trial

PARTS = st.lists(st.sampled_from(["a", "b", "x" * 9, "y" * 30]), min_size=1, max_size=6)


@given(st.lists(PARTS.map("".join), min_size=1, max_size=24), st.integers(20, 50))
def test_labels_that_differ_still_do_when_shortened(labels, width):
    short = drawing.shortened(labels, width)
    assert len(set(short)) == len(set(labels)) and max(map(len, short)) <= width
    assert all(new == old for new, old in zip(short, labels, strict=True) if len(old) <= width)


def test_a_label_keeps_the_place_where_it_differs():
    labels = [f"our production model, retrained on all regions ({name})" for name in ("EU", "US")]
    assert [label[-4:] for label in drawing.shortened(labels, 26)] == ["(EU)", "(US)"]


@pytest.mark.parametrize(
    "values", [[0.02, 0.3], [0.011, 0.012, 0.4, 0.5], [2, 3, 9, 25], np.geomspace(2e-6, 70, 40)]
)
def test_a_log_axis_has_several_ticks(values):
    setting, row = Setting("e", Conditions()), {"regret": 2, "regret_low": 1, "regret_high": 3}
    rows = [(Trial("", setting, "p", "p", {"rate": float(v)}, ["rate"]), row) for v in values]
    ((axes,),) = (figure.axes for figure in figures.effects(rows, REGRET))
    (low, high), ticks = axes.get_xlim(), axes.get_xticks()
    assert axes.get_xscale() == "log"
    assert min(3, len(values)) <= np.count_nonzero((low <= ticks) & (ticks <= high)) <= 9
