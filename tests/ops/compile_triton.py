"""Build each kernel for sm_80 and sm_90, which needs no GPU. It runs apart, as the interpreter is process-wide."""

import torch
import triton
from triton.backends.compiler import GPUTarget

from pipeline.ops.gpu import attention, discrepancy, lift, norm, sparse_conv, trial

TYPES = {
    "*fp32": "tables penalties discrepancy log_sums by_levels d_penalties partial gain bias flag",
    "*bf16": "qkv out grad d_qkv x weight d_out d_x features",
    "*fp16": "maps",
    "*i64": "link_start members start",
    "*i32": "tokens sizes neighbours",
    "*u16": "view uv",
    "*u8": "levels",
    "i32": "capacity window_count count",
}
TYPE_OF = {name: kind for kind, names in TYPES.items() for name in names.split()}
KERNELS = [
    (attention.forward_kernel, attention.constants(torch.bfloat16, 6, 8)),
    (attention.backward_kernel, attention.constants(torch.bfloat16, 6, 8)),
    (sparse_conv.convolve_kernel, sparse_conv.constants(torch.bfloat16, 48, 48)),
    (sparse_conv.weight_kernel, sparse_conv.constants(torch.bfloat16, 48, 48)),
    (lift.lift_kernel, lift.constants(24, 24, 1024)),
    (discrepancy.discrepancy_kernel, discrepancy.constants(torch.bfloat16, 1024)),
    (norm.normalise_kernel, norm.constants(48, 1e-5)),
    (norm.gradient_kernel, norm.constants(48, 1e-5)),
    (trial.raise_flag_kernel, {}),
]

for kernel, constants in KERNELS:
    signature = {name: "constexpr" if name in constants else TYPE_OF[name] for name in kernel.arg_names}
    for capability in 80, 90:
        source = triton.compiler.ASTSource(kernel, signature, constants)
        compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32))
        print(kernel.__name__, *(line for line in compiled.asm["ptx"].splitlines() if line.startswith(".target")))
