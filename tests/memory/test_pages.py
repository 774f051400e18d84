"""Session logs, the headers, digests and daily notes."""

import json
import os
import random
import re
import select
import subprocess
import time
from unittest import mock

import hostfiles
import pytest
from daytime import in_the_afternoon
from harness import eventually, snapshot

from vaultd import files
from vaultd.memory import turns
from vaultd.text import tokens

DAILY = "memory/2027-01-02.md"
DIGEST = "vaultd/Days/2027-01-02 digest.md"
EMBED = "![[2027-01-02 digest]]"
RULE = "From now on ask before deleting."


def decide(chat, what):
    return (
        chat.user("Plan the irrigation.").assistant("What shall it be?").user(f"Decision: {what}.").assistant("Noted.")
    )


def section(text, heading):
    return text.partition(f"## {heading}\n")[2].partition("\n## ")[0]


def test_a_log_tells_the_process_the_failures_and_the_stability(desk):
    note = desk.site.write("Garden/Pump.md", "# Pump\n")
    chat = desk.chat("work").user("Mend the timer script.").tool("Read", {"file_path": str(note)}, "# Pump")
    chat.tool("Read", {"file_path": "timer.py"}, "File does not exist.", error=True)
    chat.tool("Bash", {"command": "grep -r timer ."}, "", error=True)
    chat.tool("Bash", {"command": "pyhton timer.py"}, "bash: pyhton: command not found", error=True)
    chat.tool("Bash", {"command": "./flash"}, "Segmentation fault", error=True)
    chat.tool("Bash", {"command": "cd /x && npm test 2>&1 | tail"}, "3 passing")
    chat.tool("Bash", {"command": "npm test | head"}, "1 failing").assistant("## Summary\nDone, the timer is fixed.")
    log = desk.sync().log("work").read_text()
    assert "publish: false" in log and 'session: "work"' in log
    assert section(log, "Process").splitlines() == [
        "- 09:01 **Asked:** Mend the timer script. (m1)",
        "    - Tried: Read ×2, Bash ×5",
        "    - Failed: m5, m9, m11, m15, m16",
        "    - Outcome (agent's words): Done, the timer is fixed. (m16)",
    ]
    classes = ["F1 wrong data", "F2 wrong tool", "unclassified", "unclassified", "F3 wrong process"]
    assert re.findall(r"\*\*(.*?)\*\*", section(log, "Failures")) == classes
    assert re.findall("Last check.*", log) == ["Last check: npm test: failed (m15)"]
    assert "- Error still standing: Bash ./flash (m11)" in log
    assert section(log, "Notes touched").strip() == "- [[Garden/Pump]]"
    assert "- UNVERIFIED_COMPLETION: reported done while the last check failed (1st time)" in desk.headers


def test_a_note_that_a_patch_changed_is_linked(desk):
    desk.site.write("Garden/Spare pump.md", "# Pump\n")
    chat = desk.chat("work", host=hostfiles.Codex, cwd=str(desk.site.vault)).user("Update my note.")
    chat.tool(
        "apply_patch", {"input": "*** Begin Patch\n*** Update File: Garden/Spare pump.md\n+x\n*** End Patch"}, "ok"
    )
    assert "- [[Garden/Spare pump]]" in desk.sync().log("work").read_text()


def test_recurring_failures_and_corrections_are_named_and_counted(desk):
    for _ in range(3):
        chat = desk.chat().user("Set the watering schedule.")
        chat.tool("Edit", {"file_path": "plan.txt"}, "String to replace not found in file.", error=True)
        chat.assistant("The timer waters at 20:00.").user("No, that schedule is wrong, the timer waters at dawn.")
        chat.assistant("You're right, sorry. It waters at dawn now.")
    newest = desk.sync().headers.split("\n## ")[1]
    assert "STALE_EDIT: edited text that the file does not hold (3rd time)" in newest
    assert "REPEATED_CORRECTION" in newest and "(3rd time) [[" in newest
    assert desk.headers.count("that schedule is wrong") == 1


def test_every_citation_leads_to_the_words(desk):
    decide(desk.chat(), "use the [[diaphragm]] pump #now").user(f"{'So much for that. ' * 60}\n\n{RULE}").assistant(
        "I will."
    )
    pages = desk.sync().headers + desk.rules_page + desk.site.read(DIGEST) + desk.site.read(DAILY, desk.site.workspace)
    cited = {
        link: desk.ask("get", ref=link)["results"][0]["text"] for link in re.findall(r"\[\[[^\]]*#\^m\d+\|↗\]\]", pages)
    }
    assert [("diaphragm" in text, RULE in text) for _, text in sorted(cited.items())] == [(True, False), (False, True)]
    assert "[[diaphragm]]" not in pages and " #now" not in pages


def test_a_log_says_when_the_language_is_beyond_the_extractor(desk):
    desk.chat("de").user("Bitte gieße die Tomaten nie nach 18 Uhr, das ist mir wichtig.").assistant(
        "Ich werde das nicht tun."
    )
    assert "vaultd models writer" in desk.sync().log("de").read_text()


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_what_a_person_adds_survives_every_rebuild(desk, saved):
    chat = decide(desk.chat("work"), "use the diaphragm pump")
    pages = (desk.sync().log("work"), desk.site.vault / DIGEST, desk.site.workspace / "RECENT-HEADERS.md")
    addition = "## My notes\nIt was **loud**.\n\n- ask the shop"
    for page in pages:
        text = page.read_text().replace("draft: true\n", "draft: true\ntags:\n  - pump\n")
        page.write_bytes(saved(text.replace("Decisions\n", "Decisions\n- mine\n") + f"\n{addition}\n").encode())
    for what in ("paint the shed green", "buy copper pipes"):
        chat.user(f"Decision: {what}.").assistant("Noted.")
        desk.sync().ask("jobs run", name="logs")
        for text in (page.read_text() for page in pages):
            assert what in text
            assert [text.count(part) for part in (addition, "- mine\n", "tags:\n  - pump\n")] == [1, 1, 1]


def test_headers_from_another_machine_are_replaced_and_a_persons_file_is_not(desk):
    stale = (
        "---\ngenerator: vaultd\n---\n# Recent headers\n\n## Standing rules\n- Never mow. [[2026-01-01 Lawn#^m1|↗]]\n"
    )
    headers = desk.site.write("RECENT-HEADERS.md", "My own file.\n", desk.site.workspace)
    decide(desk.chat(), "use the diaphragm pump")
    assert "was not written by vaultd" in desk.ask("sync")["warnings"][0]
    assert headers.read_text() == "My own file.\n"
    headers.write_text(stale)
    assert "diaphragm" in desk.sync().headers and "mow" not in desk.headers and "Standing" not in desk.headers


def test_case_29_the_headers_fit_lead_with_the_oldest_rule_and_say_where_the_rest_is(desk):
    desk.chat().user("Check the inbox.").assistant("It has 12 mails.").user(RULE).assistant("I will.")
    chance = random.Random(0)
    for number in range(24):
        chat = desk.chat(step=0.1).user(f"Plan plot {number}.").assistant("Ready.")
        for _ in range(12):
            words = " ".join("".join(chance.choices("bcdfghklmnprtvz", k=9)) for _ in range(6))
            chat.user(f"Decision: buy {words}.").assistant("Noted.")
    for _ in range(30):
        desk.chat(host=hostfiles.OpenClaw).user("[OpenClaw heartbeat poll]").assistant("HEARTBEAT_OK")
    _, rules, *sessions, rest = desk.sync().headers.split("\n## ")
    assert len(desk.headers) <= 18_000 and RULE in rules
    assert [header.partition("\n")[0] for header in sessions] == [
        f"2027-01-02 - Plan plot {n}" for n in range(23, 3, -1)
    ]
    assert all(tokens(header) <= 400 and "which has more" in header and "Decision" in header for header in sessions)
    assert "Left out: 5 older sessions" in rest
    assert desk.ask("get", ref=re.search(r"\[\[.*\]\]", rest)[0])["results"][0]["text"].count("- [[") == 25


def test_breadcrumbs_are_read_once_into_their_sessions_log_and_never_cleared(desk):
    decide(desk.chat("work"), "use the diaphragm pump")
    decide(desk.chat("other", start=hostfiles.START + 5000), "paint the shed green")
    lines = [
        json.dumps({"time": "2027-01-02T09:01:02Z", "kind": "tried", "text": "priming by hand"}),
        json.dumps({"session": "work", "note": "the valve sticks"}),
        "not JSON at all",
        '{"session": "work", "text": "half a',
    ]
    crumbs = desk.site.write("memory/breadcrumbs.jsonl", "\r\n".join(lines), desk.site.workspace)
    assert "half a" not in desk.sync().log("work").read_text()
    with crumbs.open("a") as file:
        file.write(' line"}\n')
    kept = section(desk.sync().log("work").read_text(), "Breadcrumbs (agent's words)")
    assert [kept.count(words) for words in ("tried: priming by hand", "the valve sticks", "half a line")] == [1, 1, 1]
    assert "Breadcrumbs" not in desk.log("other").read_text()
    assert any("not JSON at all" in page.read_text() for page in desk.site.vault.glob("vaultd/Days/*"))
    assert crumbs.read_bytes().decode() == "\r\n".join(lines) + ' line"}\n'


def test_the_agents_daily_note_gains_only_what_is_new(desk):
    first, second = decide(desk.chat(), "use the diaphragm pump"), decide(desk.chat(), "paint the shed green")
    before = desk.sync().site.read(DAILY, desk.site.workspace)
    for chat, words in ((first, "Decision: buy copper pipes."), (second, RULE), (first, "Decision: buy copper pipes.")):
        chat.user(words).assistant("Noted.")
        desk.sync()
    first.summary("We planned the irrigation.")
    after = desk.sync().site.read(DAILY, desk.site.workspace)
    lines = [line for line in after.splitlines() if line]
    assert after.startswith(before) and len(set(lines)) == len(lines)
    assert [after.count(words) for words in ("diaphragm", "copper", f"{RULE} (in greenhouse)", "Compacted")] == [1] * 4
    assert desk.ask("search", query="copper", mode="keyword", source="notes")["results"] == []
    (desk.site.workspace / DAILY).write_text("Tidied.\n")
    first.user("Thanks.")
    assert desk.sync().site.read(DAILY, desk.site.workspace) == "Tidied.\n"


def test_the_agents_daily_note_takes_back_what_ends_and_skips_passing_to_dos(desk):
    def to_do(status):
        chat.tool("TodoWrite", {"todos": [{"content": "Flash the timer firmware", "status": status}]}, "ok")
        desk.clock.now = chat.time
        desk.ask("sync", no_models=True)
        desk.engine.writing_up.drain()

    chat = desk.chat().user("Check the inbox.").assistant("It has 12 mails.").user(RULE).assistant("I will.")
    to_do("pending")
    assert "firmware" in desk.headers
    to_do("completed")
    desk.edit_rules(f"[x] {RULE}", f"[ ] {RULE}").sync()
    bullets = [line for line in desk.site.read(DAILY, desk.site.workspace).splitlines() if line.startswith("- ")]
    assert [line.partition(" (in")[0] for line in bullets] == [f"- Rule: {RULE}", f"- No longer a rule: {RULE}"]
    assert "firmware" not in desk.headers + desk.rules_page


def test_a_page_that_someone_is_typing_in_is_left_alone_for_a_moment(desk):
    chat = decide(desk.chat("work"), "use the diaphragm pump")
    log = desk.sync().log("work")
    log.write_text(typed := log.read_text() + "I am still typ")
    chat.user("Decision: buy copper pipes.").assistant("Noted.")
    desk.ask("sync", no_models=True)
    with mock.patch("time.time", return_value=log.stat().st_mtime + 1):
        desk.engine.writing_up.drain()
    assert "copper" in desk.headers and log.read_text() == typed


def test_case_27_a_line_added_between_vaultds_read_and_its_write_survives(desk, monkeypatch):
    note, append = desk.site.write(DAILY, "Morning.\n", desk.site.workspace), files.append

    def interrupted(root, path, text, **options):
        with (root / path).open("a") as file:
            file.write("The human's line")
        append(root, path, text, **options)

    monkeypatch.setattr(files, "append", interrupted)
    desk.site.write("2027-01-02.md", "Mine.\n")
    decide(desk.chat(), "use the diaphragm pump")
    desk.sync()
    assert note.read_text().startswith("Morning.\nThe human's line\n") and "diaphragm" in note.read_text()
    assert desk.site.read("2027-01-02.md") == f"Mine.\nThe human's line\n\n{EMBED}\n"


def daily_notes(site, **settings):
    site.write(".obsidian/daily-notes.json", json.dumps(settings))


def test_the_digest_is_embedded_once_following_obsidians_settings_and_template(desk):
    daily_notes(desk.site, folder="Journal/", format="YYYY/MM/ddd D MMM", template="Templates/Day")
    desk.site.write("Templates/Day.md", "---\nday: {{date}}\n---\n# {{title}}, week {{date:WW}}\n")
    desk.sync()
    os.utime(pump := desk.site.write("Pump.md", "Old"), (0, 0))
    desk.sync()
    pump.write_text("Changed")
    os.utime(pump, (desk.clock(), desk.clock()))
    chat = decide(desk.chat(), "use the diaphragm pump")
    note = desk.sync().site.vault / "Journal/2027/01/Sat 2 Jan.md"
    assert note.read_text() == f"---\nday: 2027-01-02\n---\n# Sat 2 Jan, week 53\n\n{EMBED}\n"
    digest = desk.site.read(DIGEST)
    assert "Plan the irrigation" in section(digest, "Sessions") and "diaphragm" in section(digest, "Decisions")
    assert section(digest, "Notes changed") == "- [[Pump]]\n"
    note.write_text("I took it out.\n")
    chat.user("Decision: buy copper pipes.").assistant("Noted.")
    assert "copper" in desk.sync().site.read(DIGEST) and note.read_text() == "I took it out.\n"


def test_a_template_is_found_by_its_name_alone(desk):
    daily_notes(desk.site, template="day")
    desk.site.write("Templates/Day.md", "# {{title}}\n")
    decide(desk.chat(), "use the diaphragm pump")
    assert desk.sync().site.read("2027-01-02.md") == f"# 2027-01-02\n\n{EMBED}\n"


def test_a_template_that_only_obsidian_can_fill_is_waited_for(desk):
    daily_notes(desk.site, template="Day.md")
    desk.site.write("Day.md", "<% tp.date.now() %>\n")
    decide(desk.chat(), "use the diaphragm pump")
    assert not (desk.sync().site.vault / "2027-01-02.md").exists()
    note = desk.site.write("2027-01-02.md", b"Saturday\r\n")
    desk.sync()
    assert note.read_bytes() == f"Saturday\r\n\r\n{EMBED}\r\n".encode()


def test_days_are_local(desk, monkeypatch):
    monkeypatch.setenv("TZ", "HST10")
    time.tzset()
    desk.clock.now = hostfiles.START + 600
    decide(desk.chat(), "use the diaphragm pump")
    assert desk.sync().site.read("2027-01-01.md") == "![[2027-01-01 digest]]\n"
    assert "diaphragm" in desk.site.read("memory/2027-01-01.md", desk.site.workspace)


def test_imported_history_gets_digests_and_leaves_old_daily_notes_alone(desk):
    desk.site.write("2026-12-03.md", "That day.\n")
    decide(desk.chat(start=hostfiles.START - 30 * 86_400), "use the diaphragm pump")
    assert "diaphragm" in desk.sync().site.read("vaultd/Days/2026-12-03 digest.md")
    assert [path.read_text() for path in desk.site.vault.glob("*.md")] == ["That day.\n"]
    assert not (desk.site.workspace / "memory").exists()


def run_every_job(desk):
    for job in desk.ask("jobs list")["jobs"]:
        desk.ask("jobs run", name=job["name"])
    desk.ask("sync")


def test_case_26_no_job_changes_a_file_that_is_not_vaultds(desk):
    notes = {
        "Bom.md": "\ufeff---\ntitle: Bom\n---\nText\n",
        "Crlf.md": "---\r\ntags: [a]\r\n---\r\nText\r\n",
        "SSoT/Comment.md": "---\n# mine\nkeywords: [pump] # why\n---\nThe pump is a piston pump.",
        "Broken.md": "---\ntitle: *Draft*\n: [\n---\nText\n",
        "None.md": "Only text",
        "2027-01-02.md": "\ufeff---\r\nmood: [\r\n---\r\nToday",
    }
    for path, text in notes.items():
        desk.site.write(path, text)
    for path in ("MEMORY.md", "SOUL.md", "AGENTS.md", "memory/2027-01-01.md", DAILY):
        desk.site.write(path, notes["Crlf.md"], desk.site.workspace)
    before = snapshot(desk.site.vault) | snapshot(desk.site.workspace)
    decide(desk.chat(), "use the diaphragm pump").user(RULE).assistant("I will.")
    run_every_job(desk)
    after = snapshot(desk.site.vault) | snapshot(desk.site.workspace)
    assert {path for path in before if after[path] != before[path]} == {"2027-01-02.md", DAILY}
    assert all(after[path][0].startswith(before[path][0]) for path in before)


def test_case_28_only_configured_outputs_exist_and_a_quiet_day_adds_none(desk):
    folders = [desk.site.folder / f"project-{number}" for number in range(30)]
    chat = decide(desk.chat(cwd=str(folders[0])), "use the diaphragm pump")
    for folder in folders:
        folder.mkdir()
        chat.tool("Bash", {"command": f"ls {folder}"}, "")
    run_every_job(desk)
    before = snapshot(desk.site.vault), snapshot(desk.site.workspace)
    assert not any(any(folder.iterdir()) for folder in folders)
    assert {path for held in before for path in held if not path.startswith("vaultd/")} == {
        "2027-01-02.md",
        DAILY,
        "RECENT-HEADERS.md",
    }
    desk.clock.now += 86_400
    for name in ("logs", "safety-net", "headers"):
        desk.ask("jobs run", name=name)
    desk.sync()
    assert (snapshot(desk.site.vault), snapshot(desk.site.workspace)) == before


def test_a_time_beyond_the_calendar_holds_nothing_up(desk):
    record = {"role": "user", "text": RULE, "time": "9999-12-31T23:59:59-05:00"}
    desk.site.write("chat.jsonl", hostfiles.line(record), desk.site.sessions)
    assert desk.sync().in_force == [RULE]


def test_a_second_run_changes_no_file_and_neither_does_a_new_index(site):
    in_the_afternoon(site)
    for number, host in enumerate(hostfiles.BUILDERS):
        chat = decide(
            host(site.sessions / str(number), f"s{number}", start=time.time() - 99 + number), f"buy pipe p{number}"
        )
        chat.user(RULE).assistant("I will. Still open: order the spare filter.").summary("We planned.")
    site.init().sync()
    before = snapshot(site.vault), snapshot(site.workspace)
    site.run("sync")
    assert (snapshot(site.vault), snapshot(site.workspace)) == before
    for path in site.state.glob("index*"):
        path.unlink()
    site.sync()
    assert (snapshot(site.vault), snapshot(site.workspace)) == before


def test_a_new_message_has_only_its_own_turn_read_again(desk, monkeypatch):
    chat = desk.chat()
    for number in range(100):
        chat.user(f"How is bed {number}?").assistant("Dry.")
    desk.sync()
    read, extract = [], turns.extract
    monkeypatch.setattr(
        turns, "extract", lambda turn, before, encoder: read.append(turn[0].number) or extract(turn, before, encoder)
    )
    chat.user(RULE)
    assert desk.sync().in_force and read == [199, 201]


def test_the_daemon_follows_messages_ticks_and_breadcrumbs_unasked(site):
    in_the_afternoon(site)
    chat = hostfiles.OpenClaw(site.init().start().sessions, start=time.time() - 60).user("Check the inbox.")
    chat.assistant("It has 12 mails.").user(RULE)
    eventually(lambda: RULE in site.headers)
    (log,) = eventually(lambda: [*site.vault.glob("vaultd/Sessions/*/*.md")])
    chat.assistant("I will ask every time.")
    eventually(lambda: "I will ask every time." in log.read_text())
    site.write("memory/breadcrumbs.jsonl", '{"text": "the valve sticks"}\n', site.workspace)
    eventually(lambda: "the valve sticks" in log.read_text())
    site.write("vaultd/Rules.md", site.read("vaultd/Rules.md").replace("[x]", "[ ]"))
    eventually(lambda: RULE not in site.headers)
    assert site.problems == ""


def test_the_demo_runs_and_does_what_it_says(site):
    environment = site.environment | {"TMPDIR": str(site.folder)}
    with subprocess.Popen(
        [*site.command, "demo", "--embedder", "none"], env=environment, stdout=subprocess.PIPE
    ) as demo:
        try:
            assert select.select([demo.stdout], [], [], 60)[0]
            advice = demo.stdout.read1().decode()
            (headers,) = eventually(lambda: [*site.folder.glob("vaultd-demo-*/vault/RECENT-HEADERS.md")])
            eventually(lambda: "diaphragm pump" in headers.read_text() and "ask before deleting" in headers.read_text())
            (command,) = [line for line in advice.splitlines() if "echo" in line]
            subprocess.run(command, shell=True, check=True)
            eventually(lambda: "litres" in section(headers.read_text(), "Standing rules"))
        finally:
            demo.terminate()
    assert not any(site.home.iterdir())
