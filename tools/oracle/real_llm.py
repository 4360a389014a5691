"""Writes transformers' FP32 logits on the CPU for a text. Given a question, also its greedy reply and BF16 logits."""

import sys

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

folder, out, text, *chat = sys.argv[1:]
torch.set_grad_enabled(False)
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

ids = tokenizer(text, return_tensors="pt").input_ids
tensors = {"ids": ids[0].int(), "logits": model(ids).logits[0]}
metadata = {}
if chat:
    question, most = chat
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    greedy = model.generate(**prompt, do_sample=False, max_new_tokens=int(most))[0, prompt.input_ids.shape[1] :]
    in_bf16 = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)(ids).logits[0]
    tensors |= {"bf16": in_bf16, "greedy": greedy.int()}
    metadata = {"reply": tokenizer.decode(greedy)}
save_file(tensors, out, metadata or None)
