"""What can be refused before anything is trained."""

import os

from recaudit import machine
from recaudit.baselines.config import BaselinesConfig, family
from recaudit.baselines.registry import Size
from recaudit.data.tables import Split
from recaudit.errors import InputError, require


def check(split: Split, config: BaselinesConfig) -> None:
    """Raise `InputError` if a baseline lacks its extra or its device, or would not fit in memory."""
    for name in config.models:
        trials_at_once(name, split, config)


def trials_at_once(name: str, split: Split, config: BaselinesConfig) -> int:
    """How many of a model's trials this machine has the cores and the memory for; `InputError` for none."""
    if split.train.is_empty():
        raise InputError(f"{split.name} has no training interactions, and {name} needs some: check the split")
    if family(name).gradient:
        require("baselines", "torch", purpose=f"The baseline {name}")
    size = Size(split.train["user_id"].n_unique(), split.train["item_id"].n_unique(), len(split.train))
    needed, free = max(setting.memory(size) for setting in config.candidates(name)), machine.free_memory()
    on_gpu = device(name, config) == "cuda"
    if on_gpu:
        import torch

        free = min(free, torch.cuda.mem_get_info()[0])
    if needed > free:
        raise InputError(
            f"{name} needs about {needed / 2**30:,.1f} GiB for {size.users:,} users and {size.items:,} "
            f"items, and {free / 2**30:,.1f} GiB are free: remove it from baselines.models, or use less data"
        )
    if on_gpu:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, free // max(2 * needed, 1)))


def device(name: str, config: BaselinesConfig) -> str:
    """Where a model trains."""
    if not family(name).gradient or config.device == "cpu":
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if config.device == "cuda":
        raise InputError('baselines.device is "cuda", but PyTorch finds no GPU: set it to "auto" or "cpu"')
    return "cpu"
