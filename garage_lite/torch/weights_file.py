"""Reads the weights that another program stored with `torch.save`."""

import io
import pickle

import numpy as np
import torch


def read_state_dict(data: bytes) -> dict[str, np.ndarray]:
    """Read named tensors without running code from the data. Anything else raises `ValueError`."""
    try:
        tensors = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        return {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}
    except (pickle.UnpicklingError, AttributeError, EOFError, RuntimeError) as error:
        # torch's own message advises turning the protection off.
        raise ValueError("its weights are not a plain table of tensors") from error
