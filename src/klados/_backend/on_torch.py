"""PyTorch: its devices as places, and native primitives for them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import array_api_compat.torch as xp
import numpy as np
import torch

from klados._backend import on_numpy
from klados._backend.fused.trust import use_kernels
from klados._backend.place import Array, DType, HostPlace, KernelPlace, Place, place_of
from klados._backend.pools import libraries
from klados._backend.shared import shared


def devices() -> tuple[list[str], dict[str, str]]:
    """The names of the usable devices, and the reason for each kind that is not."""
    if torch.cuda.is_available():
        return [*(f"torch:cuda:{i}" for i in range(torch.cuda.device_count())), "torch"], {}
    built = torch.backends.cuda.is_built()
    reason = "torch finds no GPU with a driver that suits it" if built else "built without CUDA"
    return ["torch"], {"torch:cuda": f"{reason} (torch {torch.__version__})"}


def find_device(name: str) -> Any:
    """The device called `name`, with its index filled in. Raises if it cannot hold a tensor."""
    return torch.empty(1, device=name or "cpu").device


@contextmanager
def _ieee_products() -> Iterator[None]:
    with ExitStack() as stack:
        # torch has two sets of switches, and refuses to read the older set if they disagree.
        with suppress(RuntimeError):
            if (older := torch.get_float32_matmul_precision()) != "highest":
                stack.callback(
                    _restore,
                    torch.backends.mkldnn.matmul,
                    torch.backends.mkldnn.matmul.fp32_precision,
                )
                stack.callback(torch.set_float32_matmul_precision, older)
                torch.set_float32_matmul_precision("highest")
        for setting in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
            if setting.fp32_precision not in ("ieee", "none"):
                stack.callback(_restore, setting, setting.fp32_precision)
                setting.fp32_precision = "ieee"
        yield


def _restore(setting: Any, precision: str) -> None:
    """A precision that was inherited from a wider switch goes back to being inherited."""
    setting.fp32_precision = "none"
    if setting.fp32_precision != precision:
        setting.fp32_precision = precision


class TorchPlace(KernelPlace):
    def _has_float64(self) -> bool:
        return self.device.type != "mps"

    def is_float(self, dtype: DType) -> bool:
        return dtype.is_floating_point

    def _import(self, x: Array, source: Place) -> Array:
        if isinstance(source, TorchPlace):
            return x.to(self.device, self.wide if x.dtype == torch.float64 else x.dtype)
        return super()._import(x, source)

    def _from_host(self, host: Array) -> Array:
        # torch takes neither negative strides nor read-only memory.
        if not host.flags.writeable or any(stride < 0 for stride in host.strides):
            host = host.copy()
        return torch.from_numpy(host).to(self.device)

    def to_host(self, x: Array) -> Array:
        x = x.detach().cpu()
        return (x.float() if x.dtype == torch.bfloat16 else x).numpy()

    def stage(self, host: Array) -> Any:
        if self.device.type != "cuda":
            return super().stage(host)
        # From pinned memory the copy to the GPU does not hold up the host.
        dtype = torch.from_numpy(np.empty(0, host.dtype)).dtype
        with torch.cuda.device(self.device):
            pinned = torch.empty(host.shape, dtype=dtype, pin_memory=True)
        np.copyto(pinned.numpy(), host)
        return pinned

    def unstage(self, staged: Any) -> Array:
        if self.device.type != "cuda":
            return super().unstage(staged)
        return staged.to(self.device, non_blocking=True)

    def contiguous(self, x: Array) -> Array:
        return x.contiguous()

    def row_stride(self, x: Array) -> int:
        return x.stride(0)

    def adopt(self, x: Array) -> Array:
        return x.detach() if x.requires_grad else x

    @contextmanager
    def computing(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(shared(_ieee_products))
            stack.enter_context(super().computing())
            if torch.is_inference_mode_enabled():
                # The mode is per thread, and a tensor made in it is read-only on other threads.
                stack.enter_context(torch.inference_mode(False))
            kind = self.device.type
            if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
            if kind == "cuda":
                stack.enter_context(torch.cuda.device(self.device))
            yield


class TorchHostPlace(HostPlace, TorchPlace):
    def threads(self) -> int:
        return torch.get_num_threads()

    def own_pools(self) -> list[Any]:
        # `torch.set_num_threads` would change other threads' defaults too. torch sets a thread's
        # OpenMP limit when that thread first asks for it, so this must come before ours.
        torch.get_num_threads()
        return [*super().own_pools(), *libraries("openmp", after="torch")]


def place(device: Any) -> Place:
    if device.type != "cpu":
        accelerator = TorchPlace(xp, device)
        accelerator.natives = DEVICE_NATIVES
        if device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0):
            use_kernels(accelerator)
        return accelerator
    host = TorchHostPlace(_HostNamespace(), device)
    host.natives = HOST_NATIVES
    if torch.cpu._is_avx512_bf16_supported():
        host.screening = torch.bfloat16
    return host


def take_rows(x: Array, indices: Array) -> Array:
    return x.index_select(0, indices)


def row_major(x: Array) -> Array:
    return x if x.stride(1) == 1 else x.contiguous()


def put(x: Array, indices: Array, values: Array) -> Array:
    return x.index_copy(-1, indices, values)


def overwrite(x: Array, indices: Array, values: Array, axis: int) -> Array:
    return x.index_copy_(axis, indices, values)


def label_counts(labels: Array, k: int) -> Array:
    return labels.new_zeros(k).index_add_(0, labels, torch.ones_like(labels))


def label_minima(values: Array, labels: Array, start: Array) -> Array:
    return start.scatter_reduce(0, labels, values, "amin")


def lowest(x: Array, count: int) -> tuple[Array, Array]:
    return tuple(x.topk(count, dim=1, largest=False, sorted=False))


def label_sums(x: Array, labels: Array, weights: Array, k: int) -> Array:
    # On a GPU `index_put_` sorts the labels, so its sums repeat; those of `index_add_` do not.
    sums = weights.new_zeros((k, x.shape[1]))
    return sums.index_put_((labels,), x * weights[:, None], accumulate=True)


def _on_host_view(native: Callable[..., Any]) -> Callable[..., Any]:
    """Run a NumPy primitive on the tensors' own memory, where it is several times faster."""

    def run(*args: Any) -> Any:
        if args[0].dtype is torch.bfloat16:
            return NotImplemented
        result = native(*[a.numpy() if isinstance(a, torch.Tensor) else a for a in args])
        if isinstance(result, tuple):
            return tuple(map(torch.from_numpy, result))
        return torch.from_numpy(result) if isinstance(result, np.ndarray) else result

    return run


class _HostNamespace:
    """torch's namespace, with NumPy behind the functions that are far slower on a CPU tensor."""

    BORROWED = frozenset("argmax argmin argsort exp log max min sort tanh vecdot".split())  # noqa: SIM905

    def __getattr__(self, name: str) -> Any:
        own = found = getattr(xp, name)
        if name in self.BORROWED:
            theirs = getattr(np, name)

            def found(x: Array, *args: Any, **options: Any) -> Array:
                if x.dtype is torch.bfloat16 or x.numel() < 1024:
                    return own(x, *args, **options)
                return torch.asarray(theirs(x.numpy(), *(a.numpy() for a in args), **options))

        setattr(self, name, found)
        return found


def host_top_scores(
    x: Array, table: Array, bias: Array, count: int, first: Array | None = None
) -> tuple[Array, Array]:
    if table.dtype != torch.bfloat16:
        return _on_host_view(on_numpy.top_scores)(x, table, bias, count, first)

    def score(tile: slice) -> Array:
        return (x[tile].bfloat16() @ table.T).to(x.dtype).add_(bias).numpy()

    own = None if first is None else first.numpy()
    columns, values = on_numpy.pick_top(score, len(x), bias.numpy(), count, own, place_of(x))
    return torch.from_numpy(columns), torch.from_numpy(values)


DEVICE_NATIVES: dict[str, Callable[..., Any]] = {
    "take_rows": take_rows,
    "row_major": row_major,
    "put": put,
    "overwrite": overwrite,
    "label_counts": label_counts,
    "label_minima": label_minima,
    "lowest": lowest,
    "label_sums": label_sums,
}
HOST_NATIVES = {
    **{name: _on_host_view(native) for name, native in on_numpy.NATIVES.items()},
    "product": _on_host_view(np.matmul),
    "top_scores": host_top_scores,
}
