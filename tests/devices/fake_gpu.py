"""A stand-in GPU for torch, which computes on the CPU.

    with fake_gpu() as gpu:
        policy = GaussianMLPPolicy(spec, device=gpu.device)
        gpu.copies.clear()
        ...
        assert not [copy for copy in gpu.copies if copy.direction == "to_host"]

Its tensors say that they are on torch's device "meta", and hide a CPU tensor with their values.
It follows CUDA's rules: an operation may not mix devices, `numpy()` is refused, and a module keeps
its `Parameter` objects when it moves. It has none of CUDA's kernels, streams or graphs, and it
serves only the thread that entered it.

This module imports torch, so import it inside a test or a fixture.
"""

import contextlib
import dataclasses
import io
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import garage_lite
from garage_lite.core.framework import load_backend
from garage_lite.torch import transfers

DEVICE = "meta"

_PACKAGE = f"{Path(garage_lite.__file__).parent}/"
# Every copy passes through these files, so their callers say more.
_GO_BETWEENS = ("core/backend.py", "core/tree.py", "torch/backend.py")
_aten = torch.ops.aten
# CUDA lets these take their indices, the second argument, from the host.
_INDEXING = (_aten.index, _aten.index_put, _aten.index_put_, _aten._index_put_impl_)
# The host waits for these, as it needs their answer or the shape of their result.
_READS = (_aten._local_scalar_dense, _aten.equal, _aten.nonzero, _aten.masked_select)


class Copy(NamedTuple):
    """A transfer, for which a real GPU would make the host wait."""

    direction: str  # "to_gpu", "to_host", or "item" for one number
    shape: tuple
    place: str  # Such as "algos/algorithm.py:203", or "" outside the library.


@dataclasses.dataclass
class Gpu:
    device: str = DEVICE
    copies: list = dataclasses.field(default_factory=list)
    is_present: bool = True
    #: It draws the GPU's random numbers, as CUDA has generators apart from the CPU's.
    generator: torch.Generator = dataclasses.field(default_factory=torch.Generator)

    @contextlib.contextmanager
    def absent(self):
        """A scope in which this is a machine without a GPU."""
        self.is_present = False
        load_backend.cache_clear()
        try:
            yield
        finally:
            self.is_present = True

    def check_presence(self):
        if not self.is_present:
            raise RuntimeError("This machine has no GPU.")

    def restore_storage(self, storage, location):
        """For `torch.load`, which fills the storage afterwards."""
        if location != DEVICE:
            return None
        self.check_presence()
        storage.is_on_gpu = True
        return storage

    def note_copy(self, direction, tensor):
        self.copies.append(Copy(direction, tuple(tensor.shape), _place_in_library()))


@contextlib.contextmanager
def fake_gpu():
    """A scope in which `gpu.device` works, and `gpu.copies` lists the transfers."""
    gpu = Gpu()
    readers = [(0, _tag_of_storage, gpu.restore_storage), *torch.serialization._package_registry]
    with (
        mock.patch.object(torch.serialization, "_package_registry", readers),
        _Constructors(),
        _Kernels(gpu),
    ):
        # The library keeps constants for each device, and outside this scope "meta" has no values.
        transfers._cached_on_device.cache_clear()
        try:
            yield gpu
        finally:
            transfers._cached_on_device.cache_clear()


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    is_meta = False  # Or torch's initializers and `load_state_dict` would skip it.

    def __new__(cls, hidden):
        layout = {"strides": hidden.stride(), "storage_offset": hidden.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, hidden.shape, dtype=hidden.dtype, device=DEVICE, **layout
        )
        self.hidden = hidden
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise RuntimeError(f"{operation} got a tensor of the stand-in GPU outside `fake_gpu()`.")

    def __repr__(self):
        return f"GpuTensor({self.hidden})"

    def __format__(self, spec):
        return format(self.item(), spec) if self.ndim == 0 else repr(self)

    def numpy(self, *, force=False):
        if force:
            return self.detach().cpu().numpy()
        raise TypeError("A tensor on the GPU has no NumPy array. Call cpu() first.")

    def tolist(self):
        return self.numpy(force=True).tolist()

    def __deepcopy__(self, memo):
        return _leaf(self.detach().clone(), self.requires_grad, self._is_parameter())

    def __reduce_ex__(self, protocol):
        """Like CUDA's, the pickle opens only where the device is."""
        values = self.detach().cpu()
        layout = values.storage_offset(), values.shape, values.stride()
        return _unpickle, (_Storage(values), layout, self.requires_grad, self._is_parameter())

    def untyped_storage(self):
        return self.hidden.untyped_storage()

    def _is_parameter(self):
        return isinstance(self, torch.nn.Parameter)


class _Storage:
    """Pickles as torch's storages do: as the output of `torch.save`, which names the device."""

    def __init__(self, values):
        self._values = values

    def __reduce__(self):
        file, storage = io.BytesIO(), self._values._typed_storage()
        storage._untyped_storage.is_on_gpu = True
        torch.save(storage, file, _use_new_zipfile_serialization=False)
        return torch.storage._load_from_bytes, (file.getvalue(),)


def _tag_of_storage(storage):
    return DEVICE if hasattr(storage, "is_on_gpu") else None


def _unpickle(storage, layout, requires_grad, is_parameter):
    values = torch.empty(0, dtype=storage.dtype).set_(storage._untyped_storage, *layout)
    device = _tag_of_storage(storage._untyped_storage) or "cpu"
    return _leaf(values.to(device), requires_grad, is_parameter)


def _leaf(tensor, requires_grad, is_parameter):
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


class _Kernels(TorchDispatchMode):
    """Runs each operation that involves the GPU on the hidden tensors."""

    def __init__(self, gpu):
        super().__init__()
        self._gpu = gpu

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # True would import torch's compiler, which takes seconds.

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = _tensors_in([*args, *kwargs.values()])
        reads_gpu = any(type(tensor) is GpuTensor for tensor in inputs)
        writes_gpu = _is_gpu(kwargs["device"]) if kwargs.get("device") else reads_gpu
        if not (reads_gpu or writes_gpu):
            return operation(*args, **kwargs)

        self._gpu.check_presence()
        self._check_and_count(operation.overloadpacket, args, inputs, writes_gpu)
        on_host = {name: _hidden(value) for name, value in kwargs.items()}
        if "device" in on_host:
            on_host["device"] = torch.device("cpu")
        is_random = torch.Tag.nondeterministic_seeded in operation.tags
        with _drawing_from(self._gpu.generator) if is_random else contextlib.nullcontext():
            result = operation(*_hidden(args), **on_host)
        if torch.Tag.inplace_view in operation.tags:
            _follow_hidden_layout(args[0])
        if not writes_gpu:
            return result
        written = inputs if operation._schema.is_mutable else []
        return _wrapped(result, {id(_hidden(tensor)): tensor for tensor in written})

    def _check_and_count(self, kind, args, inputs, writes_gpu):
        from_host = [tensor for tensor in inputs if type(tensor) is not GpuTensor]
        if kind is _aten._to_copy:
            if bool(from_host) == writes_gpu:
                self._gpu.note_copy("to_gpu" if writes_gpu else "to_host", args[0])
        elif kind is _aten.copy_:
            if from_host:
                self._gpu.note_copy("to_host" if from_host[0] is args[0] else "to_gpu", args[1])
        elif kind in _INDEXING and type(args[0]) is GpuTensor:
            _refuse_host_tensors(kind, _tensors_in(args[2:]))
            for tensor in filter(torch.Tensor.dim, from_host):
                self._gpu.note_copy("to_gpu", tensor)
        elif len(from_host) < len(inputs):
            _refuse_host_tensors(kind, from_host)
            if kind in _READS:
                self._gpu.note_copy("item", args[0])


class _Constructors(TorchFunctionMode):
    """Keeps the values that torch would drop for "meta" before any kernel sees them."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor, torch.asarray):
            if _is_gpu(kwargs.get("device")) and not isinstance(args[0], torch.Tensor):
                values = function(*args, **kwargs | {"device": "cpu", **_no_gradient(kwargs)})
                return values.to(DEVICE).requires_grad_(kwargs.get("requires_grad", False))
        elif function is torch.Tensor.new_tensor and type(args[0]) is GpuTensor:
            like = {"dtype": args[0].dtype, "device": DEVICE}
            return self.__torch_function__(torch.tensor, types, args[1:], like | kwargs)
        elif function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            if type(args[0]) is GpuTensor:
                dtype = args[0].dtype
                values = [torch.as_tensor(value, dtype=dtype) for value in args[2:] if _raw(value)]
                args = (args[0], _lists_as_tensors(args[1]), *(values or args[2:]))
        elif function is torch._has_compatible_shallow_copy_type:
            return True  # So that a module moves its parameters by setting their `data`.
        elif function == _SET_DATA and GpuTensor in map(type, args):
            return _set_data(*args)
        return function(*args, **kwargs)


_SET_DATA = torch.Tensor.data.__set__


def _set_data(tensor, values):
    """`tensor.data = values` across devices: the object stays, and all else is exchanged."""
    other = values.detach()
    if isinstance(tensor, torch.nn.Parameter):
        other = torch.nn.Parameter(other, requires_grad=False)
    other.requires_grad_(tensor.requires_grad)
    gradient, tensor.grad = tensor.grad, None
    tensor.__class__, other.__class__ = type(other), type(tensor)
    kept = {k: v for k, v in vars(tensor).items() if k not in ("hidden", "_is_param")}
    tensor.__dict__, other.__dict__ = vars(other) | kept, vars(tensor)
    torch._C._swap_tensor_impl(tensor, other)
    if gradient is not None:
        tensor.grad = gradient.to(tensor.device, tensor.dtype)


@contextlib.contextmanager
def _drawing_from(generator):
    """Not every operation takes a generator, so the CPU's gets its state for a moment."""
    of_cpu = torch.get_rng_state()
    torch.set_rng_state(generator.get_state())
    try:
        yield
    finally:
        generator.set_state(torch.get_rng_state())
        torch.set_rng_state(of_cpu)


def _no_gradient(kwargs):
    return {"requires_grad": False} if "requires_grad" in kwargs else {}


def _raw(value):
    return not isinstance(value, torch.Tensor)


def _lists_as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(_lists_as_tensors, index))
    return torch.tensor(index) if isinstance(index, list) else index


def _is_gpu(device):
    return device is not None and torch.device(device).type == DEVICE


def _refuse_host_tensors(operation, tensors):
    """A tensor with no axes counts as a number, which CUDA takes from the host."""
    if any(type(tensor) is not GpuTensor and tensor.ndim for tensor in tensors):
        raise RuntimeError(f"{operation} got tensors on two devices, the GPU and the CPU.")


def _tensors_in(values):
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors_in(value)
    return found


def _hidden(value):
    if type(value) is GpuTensor:
        return value.hidden
    return [_hidden(each) for each in value] if isinstance(value, list | tuple) else value


def _wrapped(result, written):
    if isinstance(result, torch.Tensor):
        return written[id(result)] if id(result) in written else GpuTensor(result)
    if isinstance(result, list | tuple):
        return type(result)(_wrapped(each, written) for each in result)
    return result


def _follow_hidden_layout(tensor):
    """After an operation such as `squeeze_`, which changes the shape in place."""
    hidden = tensor.hidden
    with torch._C._DisableTorchDispatch():
        tensor.as_strided_(hidden.shape, hidden.stride(), hidden.storage_offset())


def _place_in_library():
    frame = sys._getframe()
    while frame is not None:
        file = frame.f_code.co_filename
        if file.startswith(_PACKAGE) and not file.endswith(_GO_BETWEENS):
            return f"{file.removeprefix(_PACKAGE)}:{frame.f_lineno}"
        frame = frame.f_back
    return ""
