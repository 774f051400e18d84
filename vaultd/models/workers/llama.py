"""llama.cpp, through llama-cpp-python's low-level bindings. No other module imports them."""

import ctypes
import importlib
import importlib.util
import json
import os
import sys
import unicodedata
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from vaultd.models import metadata
from vaultd.models.errors import ModelError

POOLINGS = {"": -1, "none": 0, "mean": 1, "cls": 2, "last": 3, "rank": 4}
# Attention costs more per token as a sequence grows, and buffers are sized for the longest.
LONGEST_SEQUENCE = 512
# llama.cpp sets aside a float for each word of the vocabulary, for each sequence that a batch may hold.
MOST_SEQUENCES = 16
# A bounded repetition becomes nested groups, and llama.cpp refuses a grammar that is 256 deep.
_DEEPEST_BOUND = 250


def _import(module: str) -> Any:
    """Imports a module of llama_cpp without the package's `__init__`, which brings numpy, jinja2 and more."""
    # OpenMP threads otherwise spin for milliseconds at each barrier, which starves the thread that they wait for.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    spec = importlib.util.find_spec("llama_cpp")
    if spec is None:
        raise ModelError("The llama-cpp-python package is not installed.")
    sys.modules.setdefault("llama_cpp", importlib.util.module_from_spec(spec))
    return importlib.import_module(f"llama_cpp.{module}")


def grammar_for(schema: dict[str, Any]) -> str:
    """A llama.cpp grammar for the JSON that fits a schema. Large upper bounds are left to validation."""

    def loosen(rules: dict[str, Any]) -> dict[str, Any]:
        for bound in ("maxLength", "maxItems"):
            if isinstance(rules.get(bound), int) and rules[bound] > _DEEPEST_BOUND:
                del rules[bound]
        return rules

    loosened = json.loads(json.dumps(schema), object_hook=loosen)
    return str(_import("llama_grammar").json_schema_to_gbnf(json.dumps(loosened)))


def computes_in_bfloat16() -> bool:
    """Whether models will run on a CPU with bfloat16 instructions that this build of llama.cpp uses."""
    api = _import("llama_cpp")
    api.llama_backend_init()
    return b"AVX512_BF16 = 1" in api.llama_print_system_info() and not api.llama_supports_gpu_offload()


class Model:
    """Weights and vocabulary. Any number of contexts, on any threads, can share them."""

    def __init__(self, path: str) -> None:
        self.api = api = _import("llama_cpp")
        self.path = path
        api.llama_backend_init()
        parameters = api.llama_model_default_params()
        self.on_gpu = bool(api.llama_supports_gpu_offload())
        parameters.n_gpu_layers = -1 if self.on_gpu else 0
        self.handle = api.llama_model_load_from_file(os.fsencode(path), parameters)
        if not self.handle:
            raise ModelError(
                f"The model file {path} is missing, damaged or of a kind that llama.cpp does not know; "
                "if vaultd downloaded it, delete it to get it again."
            )
        self.vocabulary = api.llama_model_get_vocab(self.handle)
        self.positions: int = api.llama_model_n_ctx_train(self.handle)
        self.is_wordpiece = self.setting("tokenizer.ggml.model") == "bert"
        self._decomposes = self.is_wordpiece and self.setting("tokenizer.ggml.normalizer.strip_accents") != "false"

    @property
    def is_float16(self) -> bool:
        return self.setting("general.file_type") == str(self.api.LLAMA_FTYPE_MOSTLY_F16)

    def save_as_bfloat16(self, target: str) -> None:
        parameters = self.api.llama_model_quantize_default_params()
        parameters.ftype = self.api.LLAMA_FTYPE_MOSTLY_BF16
        if self.api.llama_model_quantize(os.fsencode(self.path), os.fsencode(target), ctypes.byref(parameters)):
            raise ModelError(f"The model {self.path} could not be converted.")

    def close(self) -> None:
        self.api.llama_model_free(self.handle)

    def setting(self, key: str) -> str:
        """A metadata value as text, or nothing."""
        size = self.api.llama_model_meta_val_str(self.handle, key.encode(), None, 0)
        value = ctypes.create_string_buffer(max(size, 0) + 1)
        self.api.llama_model_meta_val_str(self.handle, key.encode(), value, len(value))
        return value.value.decode(errors="replace")

    def tokenize(self, text: str, *, framed: bool = False, markup: bool = False) -> list[int]:
        """`framed` adds the model's opening and closing tokens. Only in `markup` can text spell a special token."""
        if self._decomposes:
            # llama.cpp's own decomposition keeps only the first letter of each Korean syllable.
            text = unicodedata.normalize("NFD", text)
        data = text.replace("\0", " ").encode(errors="ignore")
        room = len(data) + 8
        while True:
            tokens = (ctypes.c_int32 * room)()
            count = self.api.llama_tokenize(self.vocabulary, data, len(data), tokens, room, framed, markup)
            if count >= 0:
                return tokens[:count]
            room = -count

    def frame(self) -> tuple[list[int], list[int]]:
        """The special tokens that open and close a sequence."""
        bare, framed = self.tokenize("a"), self.tokenize("a", framed=True)
        start = framed.index(bare[0])
        return framed[:start], framed[start + len(bare) :]

    def sequence_limit(self) -> int:
        """The most tokens in one encoded sequence. One past the position table would abort the process."""
        return min(self.positions, int(self.setting(metadata.TRAINED_LENGTH) or LONGEST_SEQUENCE), LONGEST_SEQUENCE)

    def pooling_from_tokens(self, pooling: str) -> str:
        """How a text's vector is made of its tokens' vectors, if those are worth matching one by one; else nothing.

        They are not in a classic BERT that is pooled by its first token, where matching them made ranking worse.
        """
        architecture = self.setting("general.architecture")
        number = str(POOLINGS[pooling]) if pooling else self.setting(f"{architecture}.pooling_type")
        if architecture.endswith("bert") and number == str(POOLINGS["mean"]):
            return "mean"
        return "cls" if architecture == "modern-bert" and number == str(POOLINGS["cls"]) else ""

    def new_context(self, threads: int, **settings: int) -> Any:
        parameters = self.api.llama_context_default_params()
        parameters.n_threads = parameters.n_threads_batch = threads
        for name, value in settings.items():
            setattr(parameters, name, value)
        context = self.api.llama_init_from_model(self.handle, parameters)
        if not context:
            raise ModelError(f"llama.cpp could not set up the model {self.path}; memory may be short.")
        return context


class Encoder:
    """A context that turns sequences of tokens into outputs, pooled or one for each token. For one thread at a time."""

    def __init__(self, model: Model, pooling: str) -> None:
        self._model = model
        self._api = api = model.api
        limit = model.sequence_limit()
        self._context = model.new_context(
            threads=1,
            n_ctx=limit,
            n_batch=limit,
            n_ubatch=limit,
            n_seq_max=MOST_SEQUENCES,
            kv_unified=True,
            embeddings=True,
            pooling_type=POOLINGS[pooling],
            # Automatic means on, except on a GPU that lacks it.
            flash_attn_type=api.LLAMA_FLASH_ATTN_TYPE_AUTO if model.on_gpu else api.LLAMA_FLASH_ATTN_TYPE_ENABLED,
        )
        self._memory = api.llama_get_memory(self._context)
        self._batch = api.llama_batch_init(limit, 0, 1)
        in_use = api.llama_pooling_type(self._context)
        self.pooling = next(name for name, number in POOLINGS.items() if number == in_use)
        self.is_causal = bool(self._memory)
        self.width = 1 if self.pooling == "rank" else api.llama_model_n_embd_out(model.handle)

    def adapt(self, path: str) -> None:
        """Adds a low-rank adapter's changes to the model's weights, in this context alone."""
        adapter = self._api.llama_adapter_lora_init(self._model.handle, os.fsencode(path))
        adapters = (self._api.llama_adapter_lora_p_ctypes * 1)(adapter)
        if not adapter or self._api.llama_set_adapters_lora(self._context, adapters, 1, (ctypes.c_float * 1)(1)):
            raise ModelError(f"The adapter {path} is damaged, or does not fit the model {self._model.path}.")

    def use_threads(self, count: int) -> None:
        self._api.llama_set_n_threads(self._context, count, count)

    def encode(self, sequences: Sequence[Sequence[int]]) -> list[bytes]:
        """Each sequence's float32 output. Together they must fit the model's sequence limit."""
        batch = self._batch
        tokens, positions, counts, owners, wanted = batch.token, batch.pos, batch.n_seq_id, batch.seq_id, batch.logits
        slot = 0
        for number, sequence in enumerate(sequences):
            for position, token in enumerate(sequence):
                tokens[slot], positions[slot], owners[slot][0] = token, position, number
                counts[slot] = wanted[slot] = 1
                slot += 1
        batch.n_tokens = slot
        if self.is_causal:
            # An embedder made from a chat model: llama_encode would let its tokens look ahead.
            self._api.llama_memory_clear(self._memory, False)
            status = self._api.llama_decode(self._context, batch)
        else:
            status = self._api.llama_encode(self._context, batch)
        if status != 0:
            raise ModelError(f"llama.cpp could not run the model {self._model.path} (status {status}).")
        if self.pooling == "none":
            starts = accumulate(map(len, sequences), initial=0)
            return [
                ctypes.string_at(self._api.llama_get_embeddings_ith(self._context, start), 4 * self.width * len(tokens))
                for start, tokens in zip(starts, sequences, strict=False)
            ]
        outputs = (self._api.llama_get_embeddings_seq(self._context, number) for number in range(len(sequences)))
        return [ctypes.string_at(output, 4 * self.width) for output in outputs]
