import pytest

import fastboot as fb

VALUES, LABELS, PAIRS = [1.0, 2.0, 4.0, 8.0], ["a", "b", "a", "b"], [0, 0, 1, 1]


@pytest.mark.parametrize(("function", "option"), [(fb.compare, "between"), (fb.bootstrap, "by")])
def test_a_design_with_one_group_in_every_stratum_is_rejected_for_arms_and_segments(
    function, option
):
    with pytest.raises(ValueError, match=r"groups.*strata"):
        function(VALUES, groups=PAIRS, strata=PAIRS, **{option: LABELS})
