"""What this machine has: a device, a fast dtype, memory."""

import torch

from recaudit import machine
from recaudit.errors import InputError


def pick_device(name: str) -> torch.device:
    """The device that the setting names; for `auto`, an accelerator if there is one."""
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f'device = "{name}" is not available here: use "auto" or "cpu"') from error


def pick_dtype(device: torch.device) -> str:
    """Half precision where the hardware computes in it, and float32 where it would be emulated."""
    if device.type == "cpu":
        features = torch.cpu.get_capabilities()
        native = any(features.get(feature) for feature in ("avx512_bf16", "amx_bf16"))
        return "bfloat16" if native else "float32"
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        return "float16"
    return "bfloat16"


def free_memory(device: torch.device) -> int:
    """Bytes that tensors on the device can still take."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    return machine.free_memory()


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. On a CPU and on MPS, torch says so only in the message."""
    words = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(w in str(error) for w in words)
