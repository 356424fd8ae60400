"""Trains a tiny GPT on a dataset, on the CPU, and prints validation bits per byte and a sample.

    python scripts/train_tiny_gpt.py OUT [--steps 300]

Bits per byte does not depend on the tokenizer, so it compares recipes that share a validation
split. Build with `--set train.vocab_size=4000` to keep the model small. It needs PyTorch.
"""

import argparse
import itertools
import math

import torch
from torch import nn
from torch.utils.data import DataLoader

import codemill

CONTEXT, WIDTH, LAYERS, BATCH = 128, 128, 2, 16
MOST_VALIDATION_WINDOWS = 2000


class TinyGPT(nn.Module):
    def __init__(self, vocab_size):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocab_size, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        for embedding in (self.tokens, self.positions):
            nn.init.normal_(embedding.weight, std=0.02)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, 4, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, ids):
        hidden = self.tokens(ids) + self.positions.weight[: ids.shape[1]]
        mask = nn.Transformer.generate_square_subsequent_mask(ids.shape[1])
        for layer in self.layers:
            hidden = layer(hidden, mask, is_causal=True)
        return self.norm(hidden) @ self.tokens.weight.T


def losses(model, batch):
    """In nats, for each token that is to be learned."""
    ids, learned = batch["input_ids"], batch["loss_mask"][:, 1:]
    return nn.functional.cross_entropy(
        model(ids[:, :-1])[learned], ids[:, 1:][learned], reduction="none"
    )


def train(model, windows, steps):
    loader = DataLoader(windows, batch_sampler=codemill.Sampler(len(windows), BATCH))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    epochs = itertools.chain.from_iterable(itertools.repeat(loader))
    for step, batch in zip(range(steps), epochs, strict=False):
        optimizer.param_groups[0]["lr"] = 3e-3 * min((step + 1) / 20, 1, 4 * (1 - step / steps))
        (loss := losses(model, batch).mean()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)


@torch.no_grad()
def bits_per_byte(model, dataset):
    """Tags and markers cost bits too, and stand for no bytes."""
    windows = codemill.Windows(dataset, CONTEXT + 1, split="validation", stride=CONTEXT)
    chosen = range(0, len(windows), len(windows) // MOST_VALIDATION_WINDOWS + 1)
    nats = sum(
        losses(model, batch).sum().item() for batch in DataLoader(windows, BATCH, sampler=chosen)
    )
    share = len(chosen) * CONTEXT / sum(dataset.shard_sizes("validation"))
    return nats / math.log(2) / (share * dataset.manifest["splits"]["validation"]["bytes"])


@torch.no_grad()
def sample(model, tokenizer, prompt="def main():\n"):
    ids = tokenizer.encode_prompt(prompt, "python")
    decoder, text = tokenizer.decoder(ids), prompt
    while len(ids) < CONTEXT and ids[-1] != tokenizer.eos_id:
        ids.append(
            torch.multinomial((model(torch.tensor([ids]))[0, -1] / 0.7).softmax(0), 1).item()
        )
        text += decoder.feed(ids[-1])
    return text + decoder.finish()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("dataset", type=codemill.open_dataset)
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()
    dataset = arguments.dataset
    if dataset.manifest["splits"].get("validation", {}).get("tokens", 0) <= CONTEXT:
        parser.error("it has too little validation data: build with --set split.validation=0.2")
    torch.manual_seed(0)
    model = TinyGPT(dataset.tokenizer.vocab_size)
    train(model, codemill.Windows(dataset, CONTEXT + 1, stride=CONTEXT), arguments.steps)
    print(f"validation bits per byte: {bits_per_byte(model, dataset):.3f}\n")
    print(sample(model, dataset.tokenizer))


if __name__ == "__main__":
    main()
