"""The scope in which a snapshot's pickled code is matched with the code that is imported now."""

import weakref

from garage_lite.core.stored_code import Reading
from garage_lite.experiment.files.container import Contents

#: A snapshot's parts and its state are loaded in one `Reading`, so that no warning comes twice.
_readings: weakref.WeakKeyDictionary[Contents, Reading] = weakref.WeakKeyDictionary()


def reading(contents: Contents, *, builds_parts: bool) -> Reading:
    if contents not in _readings:
        versions = contents.fields["details"]["context"]["config"].get("versions", {})
        python = versions.get("python")
        _readings[contents] = Reading(python, is_resume=True, builds_parts=builds_parts)
    return _readings[contents]
