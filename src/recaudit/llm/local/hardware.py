"""What this machine has: a device, a fast dtype, memory."""

from pathlib import Path

import psutil
import torch

from recaudit.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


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
    free = int(psutil.virtual_memory().available)
    # psutil sees the host's memory, and a container that passes its own limit is killed without an error.
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. On a CPU and on MPS, torch says so only in the message."""
    words = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(w in str(error) for w in words)
