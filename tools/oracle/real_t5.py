"""Writes transformers' results on the CPU for a published T5: the ids of some texts, and the encoder's states."""

import json
import sys

import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer, T5EncoderModel

folder, out, length, *texts = sys.argv[1:]
torch.set_grad_enabled(False)
tokenizer = AutoTokenizer.from_pretrained(folder)
ids = tokenizer(texts, padding="max_length", max_length=int(length), truncation=True, return_tensors="pt").input_ids
states = {}
for dtype in ("float32", "bfloat16"):
    model = T5EncoderModel.from_pretrained(folder, dtype=getattr(torch, dtype))
    for name, own in (("plain", ids[:1, ids[0] != tokenizer.pad_token_id]), ("padded", ids[:1])):
        states[f"{name} {dtype}"] = model(own).last_hidden_state[0]
save_file(states, out, {"ids": json.dumps(ids.tolist())})
