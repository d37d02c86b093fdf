import pytest

from garage_lite.spaces import Dict, Discrete, MultiDiscrete, Tuple


@pytest.mark.parametrize(
    ("space", "values", "cause"),
    [
        (Discrete(3), [1, 3], "3 is not in Discrete"),
        (Discrete(3, start=1), [1, 0], "0 is not in Discrete"),
        (MultiDiscrete([2, 3]), [[0, 0], [2, 1]], r"\[2 1\] is not in MultiDiscrete"),
    ],
)
def test_a_value_outside_the_space_has_no_one_hot_row(space, values, cause):
    with pytest.raises(ValueError, match=cause):
        space.flatten_n(values)


@pytest.mark.parametrize(("space", "batch"), [(Dict({}), {}), (Tuple([]), ())])
def test_an_empty_space_has_no_batches(space, batch):
    with pytest.raises(ValueError, match="is empty, so it has no batches"):
        space.unbatch(batch)
