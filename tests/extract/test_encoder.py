"""The extractor's encoder arriving late, failing, and staying apart from the embedder."""

import json
import random
import shutil
import time

import hostfiles
import pytest
from extract.dialogue import scorer
from harness import PROJECT, Site, eventually, model_file, snapshot

from vaultd.models.presets import EXTRACTOR_BASE
from vaultd.models.workers.framing import lay_out

SECTIONS = ("decisions", "corrections", "rules", "open")


def write_chats(site, start=hostfiles.START):
    lines = (PROJECT / "bench/extraction-sets/development.jsonl").read_text().splitlines()
    for number, line in enumerate(lines[:10]):
        chat = hostfiles.OpenClaw(site.sessions, f"s{number}", start=start + 3600 * number)
        for message in json.loads(line)["messages"]:
            if message["role"] != "tool":
                getattr(chat, message["role"])(message["text"])
    return site


def bullets(site):
    with site.engine() as engine:
        assert not engine.ask("sync")["warnings"]
        shown = [engine.ask("sessions show", id=each["id"]) for each in engine.ask("sessions list")["sessions"]]
    return listed(shown)


def listed(shown):
    return sorted((name, item["ref"], item["text"]) for each in shown for name in SECTIONS for item in each[name])


@pytest.fixture
def own_cache(site, monkeypatch):
    """Where the encoder's model belongs, in a cache that is empty."""
    cache = site.folder / "cache"
    cache.mkdir()
    site.environment["VAULTD_CACHE"] = str(cache)
    monkeypatch.setenv("VAULTD_CACHE", str(cache))
    return cache / model_file(EXTRACTOR_BASE).name


def test_what_was_read_before_the_model_came_is_read_again_and_no_embedder_changes_it(site, own_cache, minilm):
    by_wording = bullets(write_chats(site).init(encoder=True))
    shutil.copy(model_file(EXTRACTOR_BASE), own_cache)
    read_again = bullets(site)
    assert by_wording and read_again != by_wording
    written = snapshot(site.vault), snapshot(site.workspace)
    site.sync()
    assert (snapshot(site.vault), snapshot(site.workspace)) == written
    with Site(site.folder / "other").entered() as other:
        assert bullets(write_chats(other).init(minilm, encoder=True)) == read_again


def test_the_daemon_reads_old_history_twice_and_ends_where_sync_does(site):
    long_ago = time.time() - 30 * 86_400
    write_chats(site, long_ago).init(encoder=True).start()
    with Site(site.folder / "other").entered() as other:
        expected = bullets(write_chats(other, long_ago).init(encoder=True))

    def shown():
        sessions = [site.ask("sessions show", id=each["id"]) for each in site.ask("sessions list")["sessions"]]
        return listed(sessions)

    eventually(lambda: site.headers == other.headers and shown() == expected)


def test_reading_again_brings_back_nothing_that_was_abandoned(site, own_cache):
    chat = hostfiles.OpenClaw(site.sessions).user("Plan the beds.").assistant("Here is a plan.")
    fork = chat.last_id
    chat.user("Never water after 18:00.").assistant("Understood.")
    for number in range(20):
        chat.user(f"Show bed {number}.").assistant("Here it is.")
    chat.last_id = fork
    chat.user("Always close the vents.").assistant("Understood.")
    site.init(encoder=True).sync()
    shutil.copy(model_file(EXTRACTOR_BASE), own_cache)
    with site.engine() as engine:
        while engine.memory.reader.read_again():
            rules = engine.ask("sessions show", id="s1")["rules"]
            assert [rule["text"] for rule in rules] == ["Always close the vents."]
    assert rules


def test_a_damaged_model_is_named_and_holds_up_no_rule(site, own_cache):
    own_cache.write_bytes(model_file(EXTRACTOR_BASE).read_bytes()[:2_000_000])
    site.init(encoder=True).tamper("from vaultd.daemon import backoff\nbackoff.FIRST_SECONDS = 0.2").start()
    hostfiles.OpenClaw(site.sessions).user("From now on ask before deleting anything.").assistant("Understood.")
    eventually(lambda: "ask before deleting" in site.headers and "by their wording alone" in site.problems)
    assert own_cache.name in site.problems
    shutil.copy(model_file(EXTRACTOR_BASE), own_cache.with_suffix(".new")).replace(own_cache)
    eventually(lambda: not site.problems)
    assert "ask before deleting" in site.headers


def test_a_model_that_cannot_be_downloaded_is_named_and_holds_up_no_rule(site, own_cache, minilm):
    hostfiles.OpenClaw(site.sessions).user("Never water after 18:00.").assistant("Understood.")
    (warning,) = site.init(minilm, encoder=True).json("sync")["warnings"]
    assert "by their wording alone" in warning and EXTRACTOR_BASE in warning
    assert "Never water after 18:00." in site.headers


def test_the_same_words_score_by_what_they_answer():
    said = ("it's on the 14th",)
    (corrects,) = scorer().score("I've booked the table for the 12th.", said, "Sorry, I've moved it to the 14th.")
    (informs,) = scorer().score("When is the dinner?", said, "Thanks. How many are coming?")
    assert corrects["correction"] > 0 > informs["correction"]


def test_any_exchange_fits_the_model_and_keeps_every_sentence():
    chance = random.Random(7)

    def text():
        return "x" * chance.choice([0, 1, 30, 5000])

    for _ in range(200):
        said = [text() for _ in range(chance.randint(1, 32))]
        tokens, spans = lay_out(lambda words: list(words.encode()), (1, 2), text(), said, text())
        assert len(tokens) <= 512 and len(spans) == len(said)
        assert all(0 < start < end < len(tokens) for start, end in spans)


def test_a_rule_opens_the_next_session_while_the_encoder_is_still_reading_it(site):
    reading = site.folder / "reading"
    slowed = (
        "import pathlib, time\nfrom vaultd.daemon import extractor, injector\n"
        "injector._ENCODER_SECONDS, score = 60, extractor.ExtractorModel.score\n"
        f"def slowly(*given): pathlib.Path({str(reading)!r}).touch(); time.sleep(0.5); return score(*given)\n"
        "extractor.ExtractorModel.score = slowly"
    )
    site.init(encoder=True).tamper(slowed).start()
    hostfiles.OpenClaw(site.sessions, start=time.time()).user("Never water after 18:00.")
    eventually(reading.exists)
    assert "Never water after 18:00." in str(site.ask("context", session="next", event="start"))
