"""Answers tools/gpu/benchmark.ts: one JSON request a line in, one JSON reply a line out."""

import gc
import importlib
import importlib.metadata
import json
import subprocess
import sys
from pathlib import Path

import timing
import torch
from host import host_call, load

PEER_PACKAGES = ("nvidia-cublas", "triton", "vllm", "fla-core", "diffusers")


def versions() -> dict[str, str]:
    """Of the peers that this host has. Those in lib/ each have a file NAME.version."""
    present = [name for name in PEER_PACKAGES if any(importlib.metadata.distributions(name=name))]
    installed = {name: importlib.metadata.version(name) for name in present}
    built = {it.stem: it.read_text().strip() for it in Path(__file__).parent.glob("lib/*.version")}
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    driver = subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()[0]
    cudnn = str(torch.backends.cudnn.version())
    return {"driver": driver, "torch": torch.__version__, "cudnn": cudnn} | installed | built


def time(
    package: str, op: str, shape: dict[str, object], bytes: float, sustained: bool, everyPeer: bool
) -> dict[str, list[float]]:
    """Two measurements of each peer."""
    timing.method = timing.sustained_us if sustained else timing.graph_us
    timers = getattr(importlib.import_module(package.replace("-", "_")), op)(int(bytes), everyPeer, **shape)
    return {name: [timer(), timer()] for name, timer in timers.items()}


def layer(name: str, path: str) -> dict[str, float]:
    return importlib.import_module("layers").write_at_real_size(name, path)


def layer_time(name: str, layers: int, quantize: bool) -> dict[str, float]:
    return importlib.import_module("layers").time_at_real_size(name, layers, quantize)


def images(call: str, **arguments: object) -> object:
    return getattr(importlib.import_module("images"), call)(**arguments)


if __name__ == "__main__":
    torch._dynamo.config.recompile_limit = 64
    replies, sys.stdout = sys.stdout, sys.stderr
    requests = {fn.__name__: fn for fn in (versions, time, host_call, load, layer, layer_time, images)}
    for line in sys.stdin:
        arguments = json.loads(line)
        reply = requests[arguments.pop("request")](**arguments)
        gc.collect()
        torch.cuda.empty_cache()
        print(json.dumps(reply), file=replies, flush=True)
