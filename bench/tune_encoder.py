"""Trains the adapter that turns e5-small-v2 into the extractor's encoder, and rewrites it.

    python bench/tune_encoder.py [--epochs N]        (needs torch and transformers; minutes an epoch on two cores)

The model's own weights stay as they are. A low-rank change to each of its matrices is learned (LoRA), with one layer
that scores a sentence from the mean of its tokens.
"""

import argparse
import random
import time

import gguf
import numpy as np
import torch
from examples import BORDERLINE, LABELS, Variants, written_exchanges
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from vaultd.models.presets import EXTRACTOR_BASE, PRESETS
from vaultd.models.sentence_scorer import ADAPTER, HEAD
from vaultd.models.workers.framing import lay_out

RANK, BATCH, RATE, WARM_UP = 8, 24, 2e-3, 0.06
VARIANT_SHARE = 0.4  # of the examples in an epoch, which are told another way
MASKED_SHARE = 0.05  # of the tokens
HALF = torch.bfloat16
LETTERS = LABELS["human"]


class Adapted(torch.nn.Module):
    """Frozen matrices that take the same input, by their names in GGUF, and the change that is learned for them."""

    def __init__(self, **layers):
        super().__init__()
        self.names = list(layers)
        self.weight = torch.cat([layer.weight for layer in layers.values()]).to(HALF)
        self.bias = torch.cat([layer.bias for layer in layers.values()]).to(HALF)
        outputs, inputs = self.weight.shape
        self.down = torch.nn.Parameter(0.6 * torch.randn(RANK, inputs) / inputs**0.5)
        self.up = torch.nn.Parameter(torch.zeros(outputs, RANK))

    def forward(self, rows):
        frozen = functional.linear(rows, self.weight, self.bias)
        return torch.addmm(frozen, rows @ self.down.to(HALF).T, self.up.to(HALF).T)


class Scorer(torch.nn.Module):
    """BERT's forward pass, written out so that it runs in bfloat16 and takes no gradient of a frozen matrix."""

    def __init__(self, bert):
        super().__init__()
        self.bert = bert.eval().requires_grad_(False)
        self.blocks = torch.nn.ModuleList(map(self._block, bert.encoder.layer))
        self.head = torch.nn.Linear(bert.config.hidden_size, len(LETTERS))
        self.head.bias.data.fill_(-2.5)

    @staticmethod
    def _block(layer):
        attention = layer.attention.self
        parts = (
            Adapted(attn_q=attention.query, attn_k=attention.key, attn_v=attention.value),
            Adapted(attn_output=layer.attention.output.dense),
            Adapted(ffn_up=layer.intermediate.dense),
            Adapted(ffn_down=layer.output.dense),
        )
        return torch.nn.ModuleList(parts)

    def forward(self, sequences, spans):
        config = self.bert.config
        length = -(-max(map(len, sequences)) // 8) * 8  # few shapes, since each is compiled anew
        tokens = torch.tensor([each + [config.pad_token_id] * (length - len(each)) for each in sequences])
        visible = (tokens != config.pad_token_id)[:, None, None]
        rows = self.bert.embeddings(tokens).to(HALF).flatten(0, 1)
        for (project, merge, widen, narrow), layer in zip(self.blocks, self.bert.encoder.layer, strict=True):
            heads = project(rows).view(*tokens.shape, 3, config.num_attention_heads, -1).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(*heads, visible).transpose(1, 2).reshape(rows.shape)
            rows = layer.attention.output.LayerNorm(rows + merge(attended))
            rows = layer.output.LayerNorm(rows + narrow(functional.gelu(widen(rows))))
        scores = self.head(rows.float()).view(*tokens.shape, -1)
        return torch.stack([scores[n, start:end].mean(0) for n, own in enumerate(spans) for start, end in own])


def batches(everything, variants, tokenizer):
    """One epoch, with examples of like length together."""

    def tokenize(text):
        tokens = tokenizer.backend_tokenizer.encode(text, add_special_tokens=False).ids
        return [tokenizer.mask_token_id if random.random() < MASKED_SHARE else token for token in tokens]

    frame, rows = (tokenizer.cls_token_id, tokenizer.sep_token_id), []
    for written in everything:
        told = random.choice(list(variants.of(written))) if random.random() < VARIANT_SHARE else written
        exchange, labels = told.labelled()
        if any(BORDERLINE not in letters for letters in labels):
            rows.append((*lay_out(tokenize, frame, *exchange.as_text()), labels))
    rows.sort(key=lambda row: len(row[0]) + 8 * random.random())
    grouped = [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]
    return random.sample(grouped, len(grouped))


def fit(scorer, steps):
    learned = [parameter for parameter in scorer.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(learned, RATE, fused=True)
    began, total = time.monotonic(), 0.0
    for step, batch in enumerate(steps, 1):
        progress = step / (len(steps) + 1)
        optimiser.param_groups[0]["lr"] = RATE * min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))
        sequences, spans, labels = zip(*batch, strict=True)
        sentences = [letters for own in labels for letters in own]
        truth = torch.tensor([[letter in letters for letter in LETTERS] for letters in sentences]).float()
        counts = torch.tensor([[BORDERLINE not in letters] for letters in sentences]).float()
        loss = functional.binary_cross_entropy_with_logits(scorer(sequences, spans), truth, counts, reduction="sum")
        optimiser.zero_grad()
        (loss / (2 * BATCH)).backward()
        torch.nn.utils.clip_grad_norm_(learned, 1)
        optimiser.step()
        total += loss.item() / BATCH
        if step % 200 == 0:
            print(f"step {step} of {len(steps)}  loss {total / 200:.3f}  {time.monotonic() - began:.0f} s", flush=True)
            total = 0.0


def save(scorer):
    writer = gguf.GGUFWriter(ADAPTER, "bert")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, RANK)
    for number, block in enumerate(scorer.blocks):
        for part in block:
            for name, up in zip(part.names, part.up.chunk(len(part.names)), strict=True):
                writer.add_tensor(f"blk.{number}.{name}.weight.lora_a", part.down.detach().half().numpy())
                writer.add_tensor(f"blk.{number}.{name}.weight.lora_b", up.detach().half().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    head = {name: values.detach().numpy() for name, values in scorer.head.named_parameters()}
    np.savez_compressed(HEAD, labels=list(LETTERS.values()), **head)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, default=4)
    epochs = parser.parse_args().epochs
    random.seed(0)
    torch.manual_seed(0)
    base, everything = PRESETS[EXTRACTOR_BASE].repo, list(written_exchanges())
    scorer, tokenizer = Scorer(AutoModel.from_pretrained(base)), AutoTokenizer.from_pretrained(base)
    variants = Variants(everything)
    fit(scorer, [batch for _ in range(epochs) for batch in batches(everything, variants, tokenizer)])
    save(scorer)


if __name__ == "__main__":
    main()
