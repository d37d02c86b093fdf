"""Former home of these names."""

from garage_lite.core.attributes import attributes_of as attributes_of
from garage_lite.core.modules import backend_of as backend_of
from garage_lite.core.whole_state import as_stateful as as_stateful
