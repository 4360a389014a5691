"""The layers' peers: uncompiled PyTorch in BF16 with cuDNN attention, under its own CUDA graph."""

import copy
import sys
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from timing import graph_us, randn
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

sys.path.append(str(Path(__file__).parents[1] / "oracle"))
import model_layers  # noqa: E402

TOKENS = {"flux": 9233, "gdn": 256, "mla": 4096}
DRAFT = 4


@cache
def real_layer(name: str) -> model_layers.Layer:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return model_layers.seed_weights(getattr(model_layers, name)(TOKENS[name]))


def write_at_real_size(name: str, path: str) -> dict[str, float]:
    return model_layers.write(real_layer(name), path)


def verify(layer: nn.Module, x: Tensor, history: Tensor, states: Tensor) -> Tensor:
    """A draft with a snapshot after each token, which transformers does not have, on that layer's own modules."""
    window = torch.cat([history, layer.in_proj_qkv(x).mT], -1)
    history.copy_(window[..., DRAFT:])
    mixed = F.silu(F.conv1d(window, layer.conv1d.weight, groups=layer.conv_dim)).mT.float()
    q, k, v = (it.unflatten(-1, (-1, 128)) for it in mixed.split([layer.key_dim, layer.key_dim, layer.value_dim], -1))
    q, k = (F.normalize(it, dim=-1).repeat_interleave(v.shape[2] // it.shape[2], 2)[..., None, :] for it in (q, k))
    decay = torch.exp(-layer.A_log.float().exp() * F.softplus(layer.in_proj_a(x).float() + layer.dt_bias))
    beta = layer.in_proj_b(x).float().sigmoid()
    outs = []
    for t in range(DRAFT):
        state = states[t - 1] * decay[:, t, :, None, None]
        update = beta[:, t, :, None, None] * (v[:, t, :, None] - k[:, t] @ state)
        outs.append(q[:, t] @ torch.addcmul(state, k[:, t].mT, update, out=states[t]))
    read = (torch.stack(outs, 1) * 128**-0.5).to(x.dtype).reshape(-1, 128)
    return layer.out_proj(layer.norm(read, layer.in_proj_z(x).reshape(-1, 128)).reshape(*x.shape[:2], -1))


@torch.no_grad()
def time_at_real_size(name: str, layers: int, batch: int = 1) -> float:
    """Microseconds for each layer of a stack in which every layer has weights of its own."""
    layer = real_layer(name)
    modules = [copy.deepcopy(layer.module) for _ in range(layers)]
    if name == "gdn":
        x = randn(batch, DRAFT, 5120)
        pools = [(randn(batch, 2560, 3), randn(DRAFT, batch, 12, 128, 128, dtype=torch.float32)) for _ in modules]
        return graph_us([lambda: [verify(it, x, *pool) for it, pool in zip(modules, pools)]], 1, 5) / layers

    def stack() -> Tensor:
        x = layer.inputs["x"]
        for module in modules:
            x = layer.call(module, **{**layer.inputs, "x": x})
        return x

    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return graph_us([stack], 1, 5) / layers
