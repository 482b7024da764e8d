"""A torch device that is not there: it holds real values, and watches the traffic to the host.

As on a GPU, mixing its tensors with the host's is an error, and reading a value is a
synchronisation.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("simulated")
DEVICE = torch.device("simulated", 0)
aten = torch.ops.aten
# These cannot return before the device has caught up, since the host needs a value or a size.
WAITING = {aten._local_scalar_dense, aten.nonzero, aten._unique2, aten.masked_select, aten.equal}


class SimulatedTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), dtype=values.dtype, device=DEVICE
        )
        tensor.values_on_host = values
        return tensor

    def __repr__(self):
        return f"simulated({self.values_on_host})"

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return Simulation().__torch_dispatch__(func, types, args, kwargs)


class Simulation(TorchDispatchMode):
    """While it is active, tensors can be made on `DEVICE`."""

    def __init__(self):
        super().__init__()
        self.reset()

    def reset(self):
        self.synchronisations = 0
        #: The most elements that one copy has brought to the host.
        self.largest_download = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, here, on_host = kwargs or {}, {}, []

        def unwrap(x):
            if isinstance(x, SimulatedTensor):
                here[id(x.values_on_host)] = x
                return x.values_on_host
            if isinstance(x, torch.Tensor) and x.ndim:
                on_host.append(x)
            return [unwrap(item) for item in x] if isinstance(x, list | tuple) else x

        def wrap(x):
            if isinstance(x, torch.Tensor):
                return here[id(x)] if id(x) in here else SimulatedTensor(x)
            return type(x)(map(wrap, x)) if isinstance(x, list | tuple) else x

        plain, options = unwrap(args), {name: unwrap(x) for name, x in kwargs.items()}
        target = kwargs.get("device")
        stays = bool(here) if target is None else target.type == DEVICE.type
        if not here and not stays:
            return func(*args, **kwargs)
        if torch.Tag.inplace_view in func.tags:
            raise NotImplementedError(f"{func} would change a shape, which a wrapper cannot follow")
        if func is aten.copy_.default:
            stays = isinstance(args[0], SimulatedTensor)
        elif here and on_host:
            raise RuntimeError(f"{func} got tensors on both the simulated device and the host")
        if not stays:
            self.largest_download = max(self.largest_download, *(x.numel() for x in here.values()))
        self.synchronisations += not stays or func.overloadpacket in WAITING
        if target is not None:
            options["device"] = torch.device("cpu")
        # CUDA sorts the indices of an accumulating `index_put_`. The CPU does so only on request.
        torch._C._set_deterministic_algorithms(func is aten.index_put_.default)
        try:
            result = func(*plain, **options)
        finally:
            torch._C._set_deterministic_algorithms(False)
        return wrap(result) if stays else result
