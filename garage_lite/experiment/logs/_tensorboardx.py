"""Imports tensorboardX's event messages and checksum without its `__init__`, which loads torch."""

import importlib
import importlib.util
import sys
from types import ModuleType

_PACKAGE = "tensorboardX"


def _import_parts(*parts: str) -> list[ModuleType]:
    spec = None if _PACKAGE in sys.modules else importlib.util.find_spec(_PACKAGE)
    if spec is not None:
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    try:
        return [importlib.import_module(f"{_PACKAGE}.{part}") for part in parts]
    finally:
        if spec is not None:  # A user who imports it later gets the whole package.
            for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE]:
                del sys.modules[name]


_events, _records = _import_parts("proto.event_pb2", "record_writer")
Event = _events.Event
SessionLog = _events.SessionLog
masked_crc32c = _records.masked_crc32c
