"""The extractor's worker. Arguments: model path, path for its faster copy, adapter path.

A request is the agent's message, the human's sentences and the reply. The answer is a row for each token, and the
rows that belong to each sentence.
"""

import sys
from pathlib import Path

from vaultd.models.workers.bfloat16 import fastest_form
from vaultd.models.workers.channel import Send, serve
from vaultd.models.workers.cores import yield_to_others
from vaultd.models.workers.framing import lay_out
from vaultd.models.workers.llama import Encoder


class Reading:
    def __init__(self, path: str, copy: str, adapter: str) -> None:
        self._model = fastest_form(path, Path(copy))
        (opening,), (closing,) = self._model.frame()
        self._frame = opening, closing
        self._encoder = Encoder(self._model, "none")
        self._encoder.adapt(adapter)

    def __call__(self, request: tuple[str, tuple[str, ...], str], send: Send) -> None:
        yield_to_others()
        tokens, spans = lay_out(self._model.tokenize, self._frame, *request)
        send((*self._encoder.encode([tokens]), spans))


if __name__ == "__main__":
    serve(lambda: Reading(*sys.argv[1:]))
