"""Components as `tf.Module`s."""

import os

from garage_lite.core.errors import import_extra

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # Start-up notices would bury the run's log.
# Read when TensorFlow starts. Asking it for its GPUs now would fix which of them are visible.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
import_extra("tensorflow", "tf")
