"""The smallest kernel, which shows whether Triton works on a machine."""

import torch
import triton
import triton.language as tl


def launch(device: torch.device) -> None:
    flag = torch.zeros(1, device=device)
    raise_flag_kernel[(1,)](flag)
    if flag.item() != 1:
        raise RuntimeError("a kernel was launched, but did not run")


@triton.jit
def raise_flag_kernel(flag):
    tl.store(flag, 1.0)
