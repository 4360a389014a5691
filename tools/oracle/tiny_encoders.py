"""Tiny text encoders and tokenizers of the kinds that Flux and LongCat have, with transformers' own weights."""

import json
import tempfile
from pathlib import Path

import diffusers as D
import tokenizers
import torch
import transformers as T
from PIL import Image

WORDS = ["a red cat on mars", "A blue dog, on the moon!", "Write 'the image' and the user's text"] * 50
CONTROLS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
WIDTH = 32

# LongCat's authors pin this version. Later ones give a prompt's padding other positions, and LongCat attends to it.
LONGCAT_TRANSFORMERS = "4.57.1"
LONGCAT_NEEDS = f"LongCat's encoder needs transformers=={LONGCAT_TRANSFORMERS}, and with it diffusers==0.37.1"
HAS_LONGCAT = T.__version__ == LONGCAT_TRANSFORMERS


def tokenizer_from(files: dict[str, str], **config: object) -> T.PreTrainedTokenizerBase:
    """Through files, since the classes' constructors differ between versions of transformers."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (files | {"tokenizer_config.json": json.dumps(config)}).items():
            (Path(folder) / name).write_text(text)
        return T.AutoTokenizer.from_pretrained(folder)


def untrained(specials: list[str], **config: object) -> T.PreTrainedTokenizerBase:
    vocabulary = json.dumps({token: id for id, token in enumerate(specials)})
    return tokenizer_from({"vocab.json": vocabulary, "merges.txt": "#version: 0.2\n"}, **config)


def t5_tokenizer() -> T.PreTrainedTokenizerBase:
    pieces = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0)]
    pieces += [(f"▁{it}", -3.0) for it in ("red", "cat", "on", "Ma")] + [(it, -6.0) for it in "▁AMacdenorst,!"]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, unk_id=2))
    steps = tokenizers.pre_tokenizers
    tokenizer.pre_tokenizer = steps.Sequence([steps.WhitespaceSplit(), steps.Metaspace()])
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.decoder = tokenizers.decoders.Metaspace()
    files = {"tokenizer.json": tokenizer.to_str()}
    return tokenizer_from(files, tokenizer_class="T5Tokenizer", extra_ids=0, model_max_length=512)


def for_flux() -> dict[str, object]:
    clip_tokenizer = untrained(
        ["<|startoftext|>", "<|endoftext|>"], tokenizer_class="CLIPTokenizer", model_max_length=77
    ).train_new_from_iterator(WORDS, 300, show_progress=False)
    clip = T.CLIPTextConfig(
        vocab_size=len(clip_tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=1,
        hidden_act="quick_gelu",
        bos_token_id=clip_tokenizer.bos_token_id,
        eos_token_id=clip_tokenizer.eos_token_id,
    )
    t5 = T.T5Config(
        vocab_size=32, d_model=WIDTH, d_kv=64, d_ff=64, num_layers=2, num_heads=2, feed_forward_proj="gated-gelu"
    )
    return {
        "text_encoder": T.CLIPTextModel(clip),
        "tokenizer": clip_tokenizer,
        "text_encoder_2": T.T5EncoderModel(t5),
        "tokenizer_2": t5_tokenizer(),
    }


def for_longcat() -> dict[str, object]:
    """Rows are 128 wide. A picture of 64 x 48 becomes 4 x 3 tokens, in windows of 2 x 2."""
    assert HAS_LONGCAT, LONGCAT_NEEDS
    tokenizer = untrained(["<|endoftext|>"], tokenizer_class="Qwen2Tokenizer").train_new_from_iterator(
        WORDS, 320, new_special_tokens=CONTROLS, show_progress=False
    )
    ids = dict(zip(CONTROLS, tokenizer.convert_tokens_to_ids(CONTROLS), strict=True))
    text = {
        **{"vocab_size": len(tokenizer), "hidden_size": 128, "intermediate_size": 96, "num_hidden_layers": 2},
        **{"num_attention_heads": 2, "num_key_value_heads": 1, "bos_token_id": None, "eos_token_id": None},
        "rope_theta": 1000.0,
        "rope_scaling": {"type": "mrope", "mrope_section": [8, 12, 12]},
    }
    vision = {"depth": 2, "hidden_size": 80, "intermediate_size": 60, "num_heads": 1, "out_hidden_size": 128}
    config = T.Qwen2_5_VLConfig(
        text_config=text,
        vision_config=vision | {"window_size": 56, "fullatt_block_indexes": [1]},
        image_token_id=ids["<|image_pad|>"],
        video_token_id=ids["<|video_pad|>"],
        vision_start_token_id=ids["<|vision_start|>"],
    )
    model = T.Qwen2_5_VLForConditionalGeneration(config)
    images = T.Qwen2VLImageProcessor(size={"shortest_edge": 7000, "longest_edge": 50000})
    return {"text_encoder": model, "tokenizer": tokenizer, "text_processor": Processor(images)}


class Processor:
    """The part of Qwen2.5-VL's processor that the pipelines use. The rest would need torchvision."""

    def __init__(self, images: T.BaseImageProcessor) -> None:
        self.image_processor = images

    def save_pretrained(self, folder: Path) -> None:
        self.image_processor.save_pretrained(folder)


def as_published(pipeline: D.DiffusionPipeline, folder: Path) -> None:
    """The first tokenizer is published as vocab.json and merges.txt, with its added tokens in the config."""
    pipeline.tokenizer.backend_tokenizer.model.save(str(folder / "tokenizer"))
    (folder / "tokenizer/tokenizer.json").unlink()
    path = folder / "tokenizer/tokenizer_config.json"
    added = {id: token.__getstate__() for id, token in pipeline.tokenizer.added_tokens_decoder.items()}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"added_tokens_decoder": added}, indent=1))


def smooth_picture(width: int, height: int) -> Image.Image:
    """Random colours at a few points, blended. On noise, libraries' resizing differs too much to compare."""
    points = Image.fromarray(torch.randint(256, (height // 8, width // 8, 3), dtype=torch.uint8).numpy())
    return points.resize((width, height), Image.BICUBIC)
