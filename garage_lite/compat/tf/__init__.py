"""garage's TensorFlow networks and algorithms, on TensorFlow 2."""

import importlib
from typing import TYPE_CHECKING

import garage_lite.tf  # noqa: F401  # It sets TensorFlow's start-up options, or names the extra.
from garage_lite.compat.np._functions import (
    concat_tensor_dict_list,
    pad_tensor,
    pad_tensor_dict,
    pad_tensor_n,
    stack_tensor_dict_list,
)

__all__ = [
    "concat_tensor_dict_list",
    "pad_tensor",
    "pad_tensor_dict",
    "pad_tensor_n",
    "stack_tensor_dict_list",
]

_GRAPH_FUNCTIONS = frozenset(
    {
        "center_advs",
        "compile_function",
        "compute_advantages",
        "discounted_returns",
        "filter_valids",
        "filter_valids_dict",
        "flatten_batch",
        "flatten_batch_dict",
        "flatten_inputs",
        "flatten_tensor_variables",
        "get_target_ops",
        "graph_inputs",
        "new_tensor",
        "new_tensor_like",
        "positive_advs",
    }
)


if not TYPE_CHECKING:  # Hidden, or type checkers would accept every misspelt import.

    def __getattr__(name: str) -> object:
        if name == "models":
            return importlib.import_module(f"{__name__}.models")
        if name in _GRAPH_FUNCTIONS:
            raise ImportError(
                f"{__name__} has no {name}, which served to build TensorFlow 1 graphs. Use "
                "tf.function, and garage_lite.functional for returns and advantages."
            )
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
