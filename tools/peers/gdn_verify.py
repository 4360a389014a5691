"""gdn-verify's peers: flash-linear-attention for prompts, and the floor. Verification's peers live inside servers."""

from functools import partial

import torch
from timing import Timers, floor, over, randn, sets_for
from torch import Tensor


def gdnVerify(nbytes: int, every_peer: bool, batch: int, state: str) -> Timers:
    """One state read and four written, also for the deferred form, which moves less."""
    return {"floor": floor(batch * 5 * 12 * 128 * 128 * getattr(torch, state).itemsize)}


gdnVerifyDeferred = gdnVerify


def prompt_tokens(b: int, tokens: int) -> list[Tensor]:
    """q, k, v, the log decays and beta. Unlike ours, this peer is given its gates ready made."""
    log_decays = torch.nn.functional.softplus(randn(b, tokens, 48, dtype=torch.float32)) / -10
    return [*(randn(b, tokens, heads, 128) for heads in (16, 16, 48)), log_decays, randn(b, tokens, 48).sigmoid()]


def gdnChunked(nbytes: int, every_peer: bool, b: int, tokens: int) -> Timers:
    """Needs the PyPI package fla-core."""
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    rule = partial(chunk_gated_delta_rule, output_final_state=True, use_qk_l2norm_in_kernel=True)
    return {"FLA": over([prompt_tokens(b, tokens) for _ in range(sets_for(nbytes))], rule)}


def convPrefill(nbytes: int, every_peer: bool, b: int, tokens: int) -> Timers:
    return {"floor": floor(nbytes)}


def gdnStep(nbytes: int, every_peer: bool, **shape: object) -> Timers:
    return {"floor": floor(nbytes)}
