"""Separates what someone wrote from what they pasted, and cuts it into sentences."""

import itertools
import re
from collections.abc import Iterator

from vaultd.text import TERMINAL_CODE

# Of a longer message only both ends are read: that is where people put their own words around a paste.
_HEAD, _TAIL = 6000, 2000
_LONGEST_LINE = 2000

_FENCE = re.compile(r'```|~~~|"""')
_TAGGED = re.compile(r"<([a-zA-Z][\w-]{2,40})(?: [^<>\n]{0,200})?>")
_MACHINE_LINE = re.compile(
    r"""\s*(?:>|\||[$➜❯%]\s|@@|\+(?!1\b)|---|//|/\*|\*/|diff\ --git|Traceback|File\ "
        |at\ \S+\ ?\(|at\ \S+:\d|[│├└]
        |\[?\d{4}-\d\d-\d\d[T\ ]\d|\[?\d\d?:\d\d(?::\d\d|\]|\ ?[AP]M\])|\[\w+\](?!\()\ |npm\ (?:ERR|WARN)
        |\d+:\d+\ +(?:error|warning)\ |\S+:\d+:\d+:?\ (?:-\ )?(?:error|warning)
        |(?:/|[A-Z]:\\)\S+(?::\d+(?::\d+:?|:)\ |$)|\S+\.\w+:\d+:?\ (?:Uncaught|\w*(?:Error|Warning))\b|PS\ [A-Z]:\\
        |(?:ERROR|WARN|WARNING|INFO|DEBUG|FATAL|FAILED|FAIL)\b
        |(?:\w*(?:Error|Exception|Warning)|error|warning|fatal|hint|note):
        |(?:export\ )?(?:const|let|var)\ \w+\ =|[)`]+;?$
        |(?:def|class|import|from|const|let|var|function|return)\ .*[=({:;]\s*\S{0,40}[;{:)]$)
      |\t|\ {4}(?!\s*(?:[-*]|\d+\.)\ )|-(?:\ {2}|\t|[^\ ])""",
    re.VERBOSE,
)
_OWN_OUTPUT = re.compile(r"#\^m\d|↗")
_MAIL = re.compile(
    r"\W*(?:(?:begin )?forwarded message|original message|(?:from|subject|fwd?): "
    r"|on .{5,120} wrote:|dear \w+.{0,30},$)",
    re.IGNORECASE,
)
_INTRODUCES_PASTE = re.compile(
    r"\b(?:wrote|writes|says?|said|sent(?: me| us)?(?: this)?|replied|reads|pasted?|pasting|forward(?:ed|ing)|fyi"
    r"|(?:got|found|saw|received|summari[sz]e|translate|proofread|rewrite|read|at) (?:this|these|the following)"
    r"|(?:paste|put|add|copy|insert) (?:this|these|the following)(?![^:]*(?:rule|memory|claude|agents))"
    r"|(?:this|here)(?: is|['’]?s)? (?:from|what)|(?:message|e-?mail|mail|text|note|letter|memo|reply) from"
    r"|(?:this|the|his|her|their) "
    r"(?:message|e-?mail|letter|memo|reply|article|notice|readme|output|log|post|policy))"
    r"\b(?:[^:.?!]|\.\w){0,50}:(?:\s|$)",
    re.IGNORECASE,
)
_OWN_WORDS = re.compile(r"\b(?:I|i) (?:just |already )?(?:said|say|wrote)|\bmy rules?\b")
_RESUMES = re.compile(r"(?:anyway|btw|ok so|also,? from now on)\b", re.IGNORECASE)
_SPEAKER = re.compile(r"(?!Decision|Rule|Todo|Note|Open|Also|Important|Correction)[A-Z][a-z]+(?: [A-Z][a-z]+)?: ")
_SYMBOLS = re.compile(r"[{}<>=;|\\\[\]()]")
_PLAIN_WORD = re.compile(r"(?<!\S)[^\W\d_]+(?:['’-]\w+)?[.,:;!?]*(?!\S)")
_BULLET = re.compile(r"\s*(?:[-*•]|\d{1,2}[.)])\s+(?:\[[ xX]\]\s+)?")
_QUOTE_OR_BREAK = re.compile(
    r'"[^"]{1,600}"(?<![.!?]")|“[^“”]{1,600}”|`[^`]{1,200}`|"[^"]{1,600}"'
    r"|(?<!\b[eE]\.g)(?<!\bi\.e)(?<!\bvs)(?<!\b[DM]r)(?<!\bMrs)(?<!\bSt)(?<!\bal)"
    r"(?<!\bapprox)(?<!\b[A-Z])(?<!\.)([.!?]) "
)
_LONG_QUOTE = re.compile(r'(?<!\S)["“][^"“”\n]{0,2000}\n[^"“”]{0,4000}["”]')


def lines(text: str) -> list[str]:
    """A message's lines without fenced or tagged blocks."""
    text = "\n".join(_FENCE.split(text)[::2])
    position = 0
    for _ in range(20):
        if not (tag := _TAGGED.search(text, position)):
            break
        _, closed, after = text[tag.end() :].partition(f"</{tag[1]}>")
        text, position = (text[: tag.start()] + after, tag.start()) if closed else (text, tag.end())
    if len(text) > _HEAD + _TAIL:
        text = text[:_HEAD].rpartition("\n")[0] + "\n" + text[-_TAIL:].partition("\n")[2]
    text = TERMINAL_CODE.sub("", text)
    return [line.rstrip() for line in text.lstrip("\ufeff").splitlines() if len(line) <= _LONGEST_LINE]


def is_bullet(line: str) -> bool:
    return bool(_BULLET.match(line))


def is_prose(line: str) -> bool:
    """False for code, diffs, logs, tables, quotations and vaultd's own bullets."""
    if not line or _MACHINE_LINE.match(line) or _OWN_OUTPUT.search(line):
        return False
    return len(_SYMBOLS.findall(line)) <= 4 + len(line) / 25 and not line.endswith(("{", "}", ");"))


def plain(line: str) -> str:
    """A line without its list marker, emphasis and runs of white space."""
    bullet = _BULLET.match(line)
    return " ".join(line[bullet.end() if bullet else 0 :].replace("**", "").split())


def split(line: str) -> list[str]:
    """The sentences of one plain line; quoted speech stays in one piece."""
    breaks = [0, *(match.end() for match in _QUOTE_OR_BREAK.finditer(line) if match[1]), len(line)]
    return [part for start, end in itertools.pairwise(breaks) if (part := line[start:end].strip())]


def agent_sentences(text: str, lists: bool = True) -> list[str]:
    written = (line for line in lines(text) if is_prose(line) and line[0] != "#" and (lists or not is_bullet(line)))
    return [part for line in written for part in split(plain(line))]


def typed_lines(text: str) -> Iterator[str]:
    """The lines of a human's message that are their own words, made plain."""
    found = _LONG_QUOTE.sub("", "\n".join(lines(text))).strip().splitlines()
    chat = sum(bool(_SPEAKER.match(line)) for line in found) > 1
    if sum(bool(line) and not is_prose(line) for line in found) > 1:  # beside machine output
        found = [line for line in found if _reads_as_words(line)]
    pasting = False
    for line in found:
        pasting = (pasting and not _RESUMES.match(line)) or bool(_MAIL.match(line))
        if pasting or not is_prose(line) or line[0] == "#" or (chat and _SPEAKER.match(line)):
            continue
        if (intro := _INTRODUCES_PASTE.search(line)) and not _OWN_WORDS.search(line):
            rest = line[intro.end() :]
            # A closing quotation mark says where the paste ends; without one it may run to the end of the message.
            if not rest.startswith(('"', "“")):
                line, pasting = line[: intro.end()], True
        yield plain(line)


def _reads_as_words(line: str) -> bool:
    wrapped = line.startswith(" ") and not is_bullet(line)  # the rest of a long line, copied from a terminal
    return not wrapped and 3 * len(_PLAIN_WORD.findall(line)) > 2 * len(line.split())


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, cut between words."""
    if len(text) <= limit:
        return text
    start = text[: limit - 1]
    return (start.rpartition(" ")[0] or start).rstrip(" ,;:-") + "…"
