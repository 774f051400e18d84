"""The models that can be chosen by a short name, with the input format that each one's card prescribes."""

import re
from dataclasses import dataclass
from typing import Literal

DEFAULT_EMBEDDER = "e5-small-v2"
MULTILINGUAL_EMBEDDER = "multilingual"
DEFAULT_RERANKER = "ms-marco-minilm"
EXTRACTOR_BASE = "e5-small-v2"  # the extractor's adapter fits no other model, whatever the default embedder becomes
DEFAULT_WRITER = "qwen3-1.7b"


@dataclass(frozen=True)
class Preset:
    kind: Literal["embedder", "reranker", "writer"]
    repo: str
    description: str
    file: str = ""  # A ready-made GGUF file in the repository. Without one, its safetensors are converted.
    query_prefix: str = ""
    passage_prefix: str = ""
    pooling: str = ""
    # How many times as alike as the English probes it finds a question and its answer in a real vault.
    optimism: float = 1.0
    family: str = ""  # Matches the names of models that take the same prefixes and pooling.


PRESETS: dict[str, Preset] = {
    "e5-small-v2": Preset(
        "embedder",
        "intfloat/e5-small-v2",
        "English; small, and ranks well",
        query_prefix="query: ",
        passage_prefix="passage: ",
        pooling="mean",
        family=r"\be5-(small|base|large)\b(?!-instruct)",
    ),
    "minilm": Preset(
        "embedder",
        "sentence-transformers/all-MiniLM-L6-v2",
        "English; twice as fast as e5-small-v2, and ranks worse",
        pooling="mean",
    ),
    "granite": Preset(
        "embedder",
        "ibm-granite/granite-embedding-small-english-r2",
        "English; ranks papers better than e5-small-v2 and conversations worse, in half as long again",
        pooling="cls",
    ),
    "multilingual": Preset(
        "embedder",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "About 50 languages; finds a note in one from a question in another",
        pooling="mean",
        optimism=1.4,
    ),
    "nomic-embed-text": Preset(
        "embedder",
        "nomic-ai/nomic-embed-text-v1.5-GGUF",
        "English; larger and slower than e5-small-v2",
        file="nomic-embed-text-v1.5.Q8_0.gguf",
        query_prefix="search_query: ",
        passage_prefix="search_document: ",
        pooling="mean",
        family=r"\bnomic-embed-text\b",
    ),
    "embeddinggemma": Preset(
        "embedder",
        "ggml-org/embeddinggemma-300M-GGUF",
        "Over 100 languages; the largest embedder, best with a GPU",
        file="embeddinggemma-300M-Q8_0.gguf",
        query_prefix="task: search result | query: ",
        passage_prefix="title: none | text: ",
        pooling="mean",
        family=r"\bembedding-?gemma\b",
    ),
    "ms-marco-minilm": Preset(
        "reranker", "cross-encoder/ms-marco-MiniLM-L6-v2", "English cross-encoder for deep search", pooling="rank"
    ),
    "qwen3-1.7b": Preset("writer", "Qwen/Qwen3-1.7B-GGUF", "Chat model for a laptop", file="Qwen3-1.7B-Q8_0.gguf"),
    "qwen3-4b": Preset(
        "writer", "Qwen/Qwen3-4B-GGUF", "Larger chat model, best with a GPU", file="Qwen3-4B-Q4_K_M.gguf"
    ),
    "smollm2-135m": Preset(
        "writer", "HuggingFaceTB/SmolLM2-135M-Instruct", "Tiny chat model; only good for trying a set-up"
    ),
}


def find_preset(name: str) -> Preset | None:
    """The preset with this short name or repository, in any letter case."""
    wanted = name.lower()
    return PRESETS.get(wanted) or next((preset for preset in PRESETS.values() if preset.repo.lower() == wanted), None)


def find_family(model_name: str) -> Preset | None:
    """The preset whose prefixes and pooling fit a model of this name."""
    words = re.sub(r"[^a-z0-9]+", "-", model_name.lower())
    return next((preset for preset in PRESETS.values() if preset.family and re.search(preset.family, words)), None)
