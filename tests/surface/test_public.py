"""Programs that were written for an earlier release must keep working."""

import functools

import pytest

from tests.surface import record

PARTS = [
    pytest.param(part, marks=getattr(pytest.mark, part) if part in ("torch", "tf") else ())
    for part in record.PARTS
]
current = functools.cache(record.describe_library)


def of_part(part, names):
    return sorted(name for name in names if record.part_of(name) == part)


@pytest.mark.parametrize("part", PARTS)
def test_everything_public_still_works_as_recorded(part):
    released = record.read(only_released=True)
    faults = of_part(part, record.breaks(record.from_lines(released), current(part)))
    assert not faults, "\n".join(["Users' programs would break:", *faults])


@pytest.mark.parametrize("part", PARTS)
def test_everything_public_is_recorded(part):
    released = set(record.read(only_released=True))
    found, recorded = set(record.to_lines(current(part))), set(record.read())
    assert of_part(part, found - released) == of_part(part, recorded - released), (
        "Make private what is not meant to stay, and then run: python -m tests.surface.record"
    )
