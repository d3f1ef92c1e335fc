"""The separate random streams that a trial's seed gives. Pairing rests on them."""

import hashlib
import random
from typing import Literal

import numpy as np
import torch

Stream = Literal["weights", "order", "augmentation", "dropout", "draws", "evaluation"]


def stream_seed(seed: int, stream: Stream, epoch: int = 0) -> int:
    digest = hashlib.sha256(f"{seed}/{stream}/{epoch}".encode()).digest()
    return int.from_bytes(digest[:4], "little")


def seed_global_generators(seed: int) -> None:
    """Models and plug-ins draw from these, and a reused worker would carry their state over."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)
