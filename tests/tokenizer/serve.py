"""Serves a saved tokenizer as a user would, where there is no codemill, and prints what it saw.

Its model is random, and is made to emit the ids that each case names.
"""

import importlib.util
import json
import sys
from collections import defaultdict
from pathlib import Path

import torch
import transformers
from transformers import AutoTokenizer, TextIteratorStreamer, pipeline


def emitting(ids):
    """The arguments of `generate` that force these ids."""
    rows = defaultdict(lambda: iter(ids))
    return {
        "prefix_allowed_tokens_fn": lambda row, _: [next(rows[row])],
        "max_new_tokens": len(ids),
    }


def streamed(model, tokenizer, prompt, new, **options):
    streamer = TextIteratorStreamer(tokenizer, skip_special_tokens=True, **options)
    model.generate(torch.tensor([prompt]), streamer=streamer, **emitting(new))
    return "".join(streamer)


def observe(folder, case):
    plain = AutoTokenizer.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.eos_token_id,
    )
    model = transformers.LlamaForCausalLM(config)
    for it in (model, tokenizer):
        it.save_pretrained(checkpoint := f"{folder}-checkpoint")
    generate = pipeline("text-generation", checkpoint, trust_remote_code=True, do_sample=False)
    tokenizer, text, new = generate.tokenizer, case["text"], case["new"]
    prompt = tokenizer(text, return_tensors="pt")["input_ids"][0].tolist()

    def completed(text, new, **options):
        return generate(text, **emitting(new), **options)[0]["generated_text"]

    seen = {
        "untrusted": plain.encode(text),
        "prompt": prompt,
        "whole": tokenizer.decode(prompt + new, skip_special_tokens=True),
        "pipeline": completed(text, new),
        "new text": completed(text, new, return_full_text=False),
        "stream": streamed(model, tokenizer, prompt, new, skip_prompt=True),
        "stream with prompt": streamed(model, tokenizer, prompt, new),
    }
    tokenizer.padding_side, tokenizer.pad_token = "left", tokenizer.pad_token or tokenizer.eos_token
    seen["batch"] = generate(["a", text], batch_size=2, **emitting(new))[1][0]["generated_text"]
    if "suffix" in case:
        fim = {"tokenizer_encode_kwargs": {"suffix": case["suffix"]}, "return_full_text": False}
        seen["fim"] = tokenizer.encode(text, suffix=case["suffix"])
        seen["middle"] = completed(text, new, **fim)
        seen["given the prompt"] = tokenizer.decode(new, prompt=prompt, skip_special_tokens=True)
        seen["texts"] = tokenizer(case["texts"])["input_ids"]
        seen["decoded"] = tokenizer.batch_decode(seen["texts"], skip_special_tokens=True)
    if tokenizer.chat_template:
        turns = [{"role": "user", "content": text}]
        seen["chat"] = tokenizer.apply_chat_template(turns, return_dict=True)["input_ids"]
    return seen


if __name__ == "__main__":
    assert not importlib.util.find_spec("codemill")
    cases = json.loads(Path(sys.argv[1]).read_text())
    seen = {folder: observe(folder, case) for folder, case in cases.items()}
    print(json.dumps({"version": transformers.__version__, "seen": seen}))
