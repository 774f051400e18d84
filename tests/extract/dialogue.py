"""Writes short conversations, and reads what extraction makes of them."""

import atexit
import json
from functools import cache

from harness import MODEL_CACHE, model_file

from vaultd.memory.extract import ends, extract
from vaultd.models import store
from vaultd.models.presets import EXTRACTOR_BASE
from vaultd.models.sentence_scorer import SentenceScorer
from vaultd.transcripts.messages import Message, Role


def user(text):
    return Role.USER, text, ""


def agent(text):
    return Role.ASSISTANT, text, ""


def call(tool, **arguments):
    return Role.TOOL_CALL, json.dumps(arguments), tool


def other(role, text):
    return role, text, ""


def numbered(script):
    return [Message(role, text, float(n), n, tool) for n, (role, text, tool) in enumerate(script, 1)]


@cache
def scorer():
    model_file(EXTRACTOR_BASE)
    loaded = SentenceScorer(store.locate(EXTRACTOR_BASE, MODEL_CACHE))
    atexit.register(loaded.close)
    return loaded


def findings(*script, encoder=True):
    messages = numbered(script)
    starts = sorted({0, *(n for n, message in enumerate(messages) if message.role in (Role.USER, Role.OTHER))})
    for start, end in zip(starts, [*starts[1:], len(messages)], strict=True):
        before = [message for message in messages[:start] if message.role in (Role.USER, Role.OTHER, Role.ASSISTANT)]
        yield extract(messages[start:end], before[-12:], scorer().score if encoder else None)


def standing(*script, kind=None, encoder=True):
    """The items that no later words of the conversation ended."""
    items = []
    for found in findings(*script, encoder=encoder):
        items = [item for item in items + found.items if not any(ends(ending, item, True) for ending in found.endings)]
    return [item for item in items if kind in (None, item.kind)]


def texts(*script, **options):
    return [item.text for item in standing(*script, **options)]


def ended_elsewhere(item, *script):
    return any(ends(ending, item, False) for found in findings(*script) for ending in found.endings)
