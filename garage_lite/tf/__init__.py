"""Components as `tf.Module`s."""

import os

from garage_lite.core.errors import import_extra

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # Start-up notices would bury the run's log.
# Take GPU memory only as needed. Setting this through TensorFlow's API would list the GPUs, after
# which users could no longer choose the visible ones.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
import_extra("tensorflow", "tf")
