"""How an exchange is laid out for the encoder. Training shares this module, so retrain after any change to it."""

from collections.abc import Callable, Sequence

_PREVIOUS, _SENTENCE, _REPLY = 56, 64, 28  # tokens
_MESSAGE = 400  # tokens; with the rest it fits the encoder's 512 positions
_CHARACTERS_PER_TOKEN = 12  # generous: it only spares tokenising what could never fit

Span = tuple[int, int]


def lay_out(
    tokenize: Callable[[str], list[int]], frame: tuple[int, int], previous: str, said: Sequence[str], reply: str
) -> tuple[list[int], list[Span]]:
    """The end of the agent's message, the human's sentences and the start of the reply, and where each sentence is.

    `frame` is the token that opens a sequence and the one that closes each of its parts.
    """
    opening, separator = frame
    sentences = [tokenize(each[: _SENTENCE * _CHARACTERS_PER_TOKEN]) or [separator] for each in said]
    longest = next(n for n in range(_SENTENCE, 0, -1) if sum(min(len(each), n) for each in sentences) <= _MESSAGE)
    tokens = [opening, *tokenize(previous[-_PREVIOUS * _CHARACTERS_PER_TOKEN :])[-_PREVIOUS:], separator]
    spans = []
    for sentence in sentences:
        spans.append((len(tokens), len(tokens) + len(sentence[:longest])))
        tokens += sentence[:longest]
    return [*tokens, separator, *tokenize(reply[: _REPLY * _CHARACTERS_PER_TOKEN])[:_REPLY], separator], spans
