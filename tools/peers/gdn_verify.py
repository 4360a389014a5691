"""gdn-verify's floor. The upstream kernels live inside their servers, and are not timed here."""

import torch
from timing import Timers, floor


def gdnVerify(nbytes: int, every_peer: bool, batch: int, state: str) -> Timers:
    """One state read and four written, also for the deferred form, which moves less."""
    return {"floor": floor(batch * 5 * 12 * 128 * 128 * getattr(torch, state).itemsize)}


gdnVerifyDeferred = gdnVerify
