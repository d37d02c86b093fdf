import math

import numpy as np
import pytest

from garage_lite.core import ConfigError, Linear, MissingExtraError
from garage_lite.core.errors import import_extra
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, Fraction, Positive, Sizes, check


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (Count, 1e5, 100_000),
        (Count | None, None, None),
        (Fraction, np.int64(1), 1.0),
        (Sizes, [64, 32.0], (64, 32)),
        (Sizes, 64, (64,)),
        (Sizes, [], ()),
        (bool, np.True_, True),
        (Schedule, {"start": 1, "end": 0.5}, Linear(1.0, 0.5)),
    ],
)
def test_values_are_converted(annotation, value, expected):
    assert repr(check("setting", value, annotation)) == repr(expected)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Count, 0),
        (Count, 2.5),
        (Count, True),
        (Count | None, "8"),
        (Fraction, 1.5),
        (Positive, math.nan),
        (Positive, math.inf),
        (Sizes, [64, 0]),
        (Sizes, [64, [1, 2]]),
        (bool, "false"),
        (Schedule, -1),
        (Schedule, {"begin": 1}),
    ],
)
def test_a_bad_value_is_named_with_its_setting(annotation, value):
    with pytest.raises(ConfigError, match=r"^setting must be") as error:
        check("setting", value, annotation)
    assert repr(value) in str(error.value)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (0.5, [0.5, 0.5, 0.5, 0.5]),
        (Linear(1.0), [1, 0.75, 0, 0]),
        (Linear(1.0, 0.2, fraction=0.5), [1, 0.6, 0.2, 0.2]),
        (Linear(1.0, 0.2, fraction=0), [0.2, 0.2, 0.2, 0.2]),
    ],
)
def test_schedules(schedule, expected):
    assert [value_at(schedule, at) for at in (0, 0.25, 1, 1.1)] == pytest.approx(expected)


def test_a_missing_extra_names_the_command_but_a_broken_one_is_not_hidden(tmp_path, monkeypatch):
    with pytest.raises(MissingExtraError, match=r"pip install '\.\[atari\]'"):
        import_extra("not_installed_anywhere", "atari")
    (tmp_path / "broken_extra.py").write_text("import not_installed_anywhere")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="not_installed_anywhere"):
        import_extra("broken_extra", "atari")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [("cosine", [16, 8.5 + 7.5 * 0.5**0.5, 8.5, 1, 1]), ("exponential", [16, 8, 4, 1, 1])],
)
def test_a_schedule_has_a_shape(shape, expected):
    given = {"start": 16, "end": 1, "fraction": 0.8, "shape": shape}
    schedule = check("lr", given, Schedule)
    assert [schedule(progress) for progress in (0, 0.2, 0.4, 0.8, 1)] == pytest.approx(expected)
    assert schedule.arguments() == given
    assert schedule != Linear(16, 1, fraction=0.8)
    assert Linear(16, 1).arguments() == {"start": 16, "end": 1, "fraction": 1}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"shape": "cosin"}, "Did you mean 'cosine'"),
        ({"shap": "cosine"}, "Did you mean 'shape'"),
        ({"shape": "exponential"}, "a start and an end above 0"),
    ],
)
def test_a_bad_schedule_is_refused_with_the_cause(given, message):
    with pytest.raises(ConfigError, match=f"lr must be .*{message}"):
        check("lr", {"start": 1, **given}, Schedule)
