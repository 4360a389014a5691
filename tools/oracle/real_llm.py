"""Writes transformers' FP32 logits on the CPU for a text. Given a question, also its greedy reply and BF16 logits."""

import argparse

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer, CompressedTensorsConfig

parser = argparse.ArgumentParser(description=__doc__)
for name in ("folder", "out", "text"):
    parser.add_argument(name)
parser.add_argument("--chat", nargs=2, metavar=("QUESTION", "MOST_TOKENS"))
parser.add_argument("--convert", nargs=2, metavar=("FORMAT", "FOLDER"), help="write that folder first, and run it")
parser.add_argument("--stride", type=int, default=1, help="keep the logits of the last of each so many tokens")
args = parser.parse_args()
torch.set_grad_enabled(False)

folder = args.folder
is_packed = False
if args.convert:
    from convert_llm import convert

    form, folder = args.convert
    convert(args.folder, form, folder)
    is_packed = form != "fp16"

tokenizer = AutoTokenizer.from_pretrained(folder)
# compressed-tensors unpacks its float formats to BF16, and a quantised model's own `float` refuses to widen them.
unpacking = {"quantization_config": CompressedTensorsConfig(dequantize=True)} if is_packed else {}
model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, **unpacking)
torch.nn.Module.float(model)

ids = tokenizer(args.text, return_tensors="pt").input_ids
scoring = {"logits_to_keep": torch.arange(args.stride - 1, ids.shape[1], args.stride), "use_cache": False}
tensors = {"ids": ids[0].int(), "logits": model(ids, **scoring).logits[0]}
metadata = {}
if args.chat:
    question, most = args.chat
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    greedy = model.generate(**prompt, do_sample=False, max_new_tokens=int(most))[0, prompt.input_ids.shape[1] :]
    in_bf16 = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)(ids, **scoring).logits[0]
    tensors |= {"bf16": in_bf16, "greedy": greedy.int()}
    metadata = {"reply": tokenizer.decode(greedy)}
save_file(tensors, args.out, metadata or None)
