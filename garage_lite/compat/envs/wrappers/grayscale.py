"""Turns frames gray, weighting the three colours as garage does."""

import numpy as np

from garage_lite.envs import wrappers


class Grayscale(wrappers.Grayscale):
    """Turns RGB frames into gray ones of shape (height, width)."""

    _colour_weights = np.array([0.2125, 0.7154, 0.0721], np.float32)  # As in scikit-image.
