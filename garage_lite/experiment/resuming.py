"""The scopes in which a snapshot's pickles meet today's code."""

import weakref

from garage_lite.core.stored_code import Reading
from garage_lite.experiment.files.container import Contents

#: A snapshot's state must be read with the same definitions as the parts that were built from it.
_readings: weakref.WeakKeyDictionary[Contents, Reading] = weakref.WeakKeyDictionary()


def building_parts(contents: Contents) -> Reading:
    _readings[contents] = reading = Reading(_python(contents), is_resume=True, builds_parts=True)
    reading.is_building = True
    return reading


def setting_state(contents: Contents) -> Reading:
    reading = _readings.get(contents) or Reading(_python(contents), is_resume=True)
    reading.is_building = False
    return reading


def _python(contents: Contents) -> str | None:
    return contents.fields["details"]["context"]["config"].get("versions", {}).get("python")
