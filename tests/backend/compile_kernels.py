"""Build every kernel that the launches ask for, for Ampere and Hopper, with no GPU.

This runs as a script, since a process that interprets Triton cannot also compile it.
"""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from klados._backend.fused import launches

TYPES = {
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.float32: "fp32",
    torch.float64: "fp64",
    torch.int64: "i64",
}


def build(kernel, grid, x, *args, num_warps=4, num_stages=3, **constants):
    args, constants = (x, *args, x.stride(0)), constants | {"D": x.shape[1]}
    kinds = ["i32" if isinstance(a, int) else f"*{TYPES[a.dtype]}" for a in args]
    # At launch Triton marks aligned arguments, and makes a stride of 1 a constant.
    aligned = [i for i, a in enumerate(args) if not isinstance(a, int)]
    aligned += [len(args) - 1] * (x.stride(0) % 16 == 0)
    if x.stride(0) == 1:
        kinds, constants = kinds[:-1], constants | {"stride": 1}
    signature = dict(zip(kernel.arg_names, kinds + ["constexpr"] * len(constants), strict=True))
    source = ASTSource(
        kernel, signature, constants, {(i,): [["tt.divisibility", 16]] for i in aligned}
    )
    for capability in (80, 90):
        options = {"num_warps": num_warps, "num_stages": num_stages, "enable_fp_fusion": True}
        built = triton.compile(source, GPUTarget("cuda", capability, 32), options)
        ptx = built.asm["ptx"]
        assert built.asm["cubin"]
        assert "atom." not in ptx
        assert built.metadata.shared <= (99 if capability == 80 else 227) * 1024
        if kernel.__name__ == "top_scores":
            assert ("wgmma" if capability == 90 else "mma.sync") in ptx
        print(f"{kernel.__name__} sm_{capability} {kinds[0]} {built.metadata.shared} bytes shared")


launches._launch = build
labels, single = torch.zeros(256, dtype=torch.int64), torch.zeros(256, 768)
for rows, table, count, first in [
    (single.half(), single.half(), 2, None),
    (single.bfloat16(), single.half(), 7, labels),
    (single, single.half(), 2, labels),
    (single[:, :3].contiguous(), single[:, :3].contiguous(), 1, None),
    (single, single, 2, None),
    (torch.zeros(256, 1), torch.zeros(256, 1).half(), 2, None),
]:
    launches.top_scores(rows, table, single[:, 0], count, first)
for rows, table in [(single.half(), single), (torch.zeros(256, 1).double(),) * 2]:
    launches.squared_norms(rows)
    launches.paired_products(rows, table, labels[None])
    launches.paired_distances(rows, table, labels)
    launches.moved_sums(rows, labels, labels, table[:, 0], 5)
    launches.column_moments(rows)
