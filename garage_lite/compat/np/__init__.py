"""The parts of garage that need only NumPy."""

from garage_lite.compat.np._functions import (
    concat_tensor_dict_list,
    discount_cumsum,
    explained_variance_1d,
    flatten_tensors,
    pad_batch_array,
    pad_tensor,
    pad_tensor_dict,
    pad_tensor_n,
    rrse,
    slice_nested_dict,
    sliding_window,
    stack_and_pad_tensor_dict_list,
    stack_tensor_dict_list,
    truncate_tensor_dict,
    unflatten_tensors,
)

__all__ = [
    "concat_tensor_dict_list",
    "discount_cumsum",
    "explained_variance_1d",
    "flatten_tensors",
    "pad_batch_array",
    "pad_tensor",
    "pad_tensor_dict",
    "pad_tensor_n",
    "rrse",
    "slice_nested_dict",
    "sliding_window",
    "stack_and_pad_tensor_dict_list",
    "stack_tensor_dict_list",
    "truncate_tensor_dict",
    "unflatten_tensors",
]
