"""The scope in which a snapshot's pickles meet today's code."""

import weakref

from garage_lite.core.stored_code import Reading
from garage_lite.experiment.files.container import Contents

#: One for each snapshot, so that its parts and its state do not warn of the same thing.
_readings: weakref.WeakKeyDictionary[Contents, Reading] = weakref.WeakKeyDictionary()


def reading(contents: Contents, *, builds_parts: bool) -> Reading:
    if contents not in _readings:
        versions = contents.fields["details"]["context"]["config"].get("versions", {})
        python = versions.get("python")
        _readings[contents] = Reading(python, is_resume=True, builds_parts=builds_parts)
    return _readings[contents]
