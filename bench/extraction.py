"""Scores extraction with no chat model, through the product: transcripts in, `sessions show` out.

    python bench/extraction.py [CONVERSATIONS.jsonl ...] [--session TRANSCRIPT LABELS] [--show] [--no-encoder]

With no arguments it scores the sets in bench/extraction-sets/, on which the extractor is not trained.
--session scores a recorded pi session whose prompts are labelled by line.
--show prints every bullet, and every label that was missed.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from harness import Site

from vaultd.index import conversations

HELD_OUT = Path(__file__).with_name("extraction-sets")
SECTIONS = {"decision": "decisions", "correction": "corrections", "rule": "rules", "open": "open"}


def read_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]


@contextmanager
def vault_with(transcript: list[dict], encoder: bool) -> Iterator[tuple]:
    """A new vault that has read one transcript, so that no conversation ends another's items."""
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        os.environ.update(site.environment)
        site.write("session.jsonl", "".join(json.dumps(line) + "\n" for line in transcript), site.sessions)
        with site.init(encoder=encoder).engine() as engine:
            engine.ask("sync")
            (listed,) = engine.ask("sessions list")["sessions"]
            yield engine, engine.ask("sessions show", id=listed["id"])


def plain_transcript(conversation: dict) -> list[dict]:
    return [message | {"time": 1_800_000_000 + 60 * n} for n, message in enumerate(conversation["messages"])]


def is_borderline(label: dict) -> bool:
    return bool(label.get("borderline"))


def score_conversations(path: Path, show: bool, encoder: bool) -> None:
    """A bullet matches one label of its kind, if it holds one of that label's keys.

    A borderline label counts neither for nor against, and nor does the bullet that matches it.
    """
    right, made, wanted, binding = Counter(), Counter(), Counter(), Counter()
    english = [conversation for conversation in read_lines(path) if conversation.get("lang", "en") == "en"]
    for conversation in english:
        missed = sorted(conversation["labels"], key=is_borderline)  # a bullet takes a clear label first
        wanted.update(label["kind"] for label in missed if not is_borderline(label))
        with vault_with(plain_transcript(conversation), encoder) as (_, shown):
            bullets = [(kind, bullet) for kind, section in SECTIONS.items() for bullet in shown[section]]
        for kind, bullet in bullets:
            text = bullet["text"].lower()
            of_kind = (label for label in missed if label["kind"] == kind)
            label = next((each for each in of_kind if any(key.lower() in text for key in each["keys"])), None)
            verdict = "WRONG" if not label else "borderline" if is_borderline(label) else "right"
            if label:
                missed.remove(label)
            if verdict != "borderline":
                made[kind] += 1
                right[kind] += bool(label)
                binding[bool(label)] += bool(bullet.get("in_force"))
            if show:
                shown_as = "rule in force" if bullet.get("in_force") else kind
                print(conversation["id"], verdict, shown_as, bullet["ref"], bullet["text"])
        for label in filterfalse(is_borderline, missed if show else ()):
            print(conversation["id"], "MISSED", label["kind"], label["messages"], label["keys"])
    prompts = sum(message["role"] == "user" for conversation in english for message in conversation["messages"])
    print(f"{path.name}: {len(english)} English conversations, {prompts} prompts")
    for kind in SECTIONS:
        f1 = 2 * right[kind] / max(made[kind] + wanted[kind], 1)
        print(f"  {kind:10} F1 {f1:.2f}  precision {right[kind]}/{made[kind]}  recall {right[kind]}/{wanted[kind]}")
    print(f"  rules in force {binding.total()}, wrong {binding[False]}")
    print(f"  false rules per 100 prompts {100 * (made['rule'] - right['rule']) / max(prompts, 1):.1f}")


def score_session(transcript: Path, labels: Path, show: bool, encoder: bool) -> None:
    """Counts all that was found, ended or not. Borderline labels count neither for nor against."""
    records, prompts = read_lines(transcript), read_lines(labels)
    label_of = {records[label["line"] - 1]["message"]["content"][0]["text"].strip(): label for label in prompts}
    found = {kind: [] for kind in SECTIONS}
    with vault_with(records, encoder) as (engine, _):
        (session,) = engine.memory.with_humans()
        said = {message.number: message.text.strip() for message in conversations.messages(engine.index, session.doc)}
        for finding in engine.memory.findings(session):
            if label := label_of.get(said[finding.message]):
                found[finding.kind].append(label)
            if show:
                print("ended " if finding.ended else "stands", finding.kind, finding.message, finding.text)
    clear = [label for label in prompts if "correction" in label["kinds"] and not label["borderline"]]
    mistaken = [label for label in found["correction"] if label not in clear and not label["borderline"]]
    print(f"{transcript.name}: {len(prompts)} prompts")
    hits = sum(label in found["correction"] for label in clear)
    print(f"  clear corrections found {hits}/{len(clear)}, false {len(mistaken)}")
    print(f"  rules {len(found['rule'])}, false {sum('rule' not in label['kinds'] for label in found['rule'])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("conversations", type=Path, nargs="*")
    parser.add_argument("--session", type=Path, nargs=2, metavar=("TRANSCRIPT", "LABELS"))
    parser.add_argument("--show", action="store_true")
    parser.add_argument("--no-encoder", dest="encoder", action="store_false", help="the word network alone")
    options = parser.parse_args()
    for path in options.conversations or ([] if options.session else sorted(HELD_OUT.glob("*.jsonl"))):
        score_conversations(path, options.show, options.encoder)
    if options.session:
        score_session(*options.session, options.show, options.encoder)


if __name__ == "__main__":
    main()
