"""The config: reading it, changing it while the daemon runs, and being told what is wrong with a set-up."""

import json
import os
import pty
import shutil
import subprocess
import termios
import tomllib
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from harness import PROJECT, eventually, snapshot

from vaultd import config, places
from vaultd.cli import main

FORMAT_1 = Path(__file__).with_name("config-format-1.toml").read_text()


@pytest.fixture
def complaint(capsys):
    def run(*arguments):
        assert main([*map(str, arguments)]) == 1
        said = capsys.readouterr().err
        assert said.startswith("vaultd: ") and said.count("\n") == 1
        return said

    return run


def holds(loaded, written):
    if isinstance(written, dict):
        return all(holds(getattr(loaded, key), value) for key, value in written.items())
    if isinstance(written, list):
        return all(holds(*pair) for pair in zip(loaded, written, strict=True))
    return loaded == (Path(written).expanduser() if isinstance(loaded, Path) else written)


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_format_1_config_is_read_whole_however_it_was_saved(site, start, ending):
    state = site.write("data/saved/config.toml", start + FORMAT_1.replace("\n", ending), site.home).parent
    assert holds(config.load(state), tomllib.loads(FORMAT_1))
    assert places.find_state(str(site.home / "Notes")) == str(state)
    config.update(state, {"embedder": "none"})
    assert config.read_text(state) == FORMAT_1.replace('"minilm"', '"none"')


def test_a_jobs_time_needs_no_quotes():
    settings = config.parse(FORMAT_1.replace('"2027-03-01 09:00"', "2027-03-01 09:00:00"), Path("config.toml"))
    assert settings.jobs[1].at == "2027-03-01T09:00:00"


def test_every_setting_is_documented():
    manual = (PROJECT / "docs/configuration.md").read_text()
    sections = (config.Config, config.ContextSettings, config.WriterSettings, config.OwnerJob)
    names = [field.name for section in sections for field in msgspec.structs.fields(section)]
    assert [
        name for name in names if not any(f"`{form}`" in manual for form in (name, f"[{name}]", f"[[{name}]]"))
    ] == []


def test_a_newer_config_is_refused_and_nothing_is_touched(site, complaint):
    site.init().sync()
    site.write("config.toml", config.read_text(site.state).replace("format = 1", "format = 2\nnovelty = 1"), site.state)
    before = snapshot(site.folder)
    for command in (["status"], ["sync"], ["init", site.vault, "--embedder", "minilm"], ["service", "install"]):
        assert "format 2, from a newer vaultd" in complaint(*command)
    assert b"from a newer vaultd" in site.run("run", ok=False).stderr
    assert {name: file for name, file in snapshot(site.folder).items() if not name.endswith(".lock")} == {
        name: file for name, file in before.items() if not name.endswith(".lock")
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ssot_folder = SSoT", "line 9"),
        ("embeder = 'minilm'", "There is no setting `embeder`: did you mean `embedder`?"),
        ("embed_digest = 'no'", "`embed_digest`"),
        ("follow_links = ['relative']", "starts with / or ~"),
        ("[context]\nbudget = -1", "`context.budget`"),
        ("[context]\nembed_digest = false", "`embed_digest` belongs above the first [section]"),
        ("[writer]\nendpoint = 'http://127.0.0.1/v1'", "needs a `model`"),
        ("[[jobs]]\nname = 'backup'", "`command`"),
        ("[[jobs]]\nname = 'backup'\ncommand = []", "`jobs[0].command`"),
        ("owners = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_config_gets_one_sentence(site, complaint, line, cause):
    site.init().configure(line)
    said = complaint("search", "tax")
    assert cause in said and "config.toml" in said


def test_a_missing_vault_or_folder_gets_one_sentence(site, complaint):
    missing = site.folder / "missing"
    assert "No vault is set up yet" in complaint("status")
    assert f"The vault {missing} does not exist" in complaint("run", missing)
    assert f"The workspace {missing} does not exist" in complaint("init", site.vault, "--workspace", missing)
    assert "is not an existing file" in complaint("init", site.vault, "--embedder", missing)
    assert "is not a folder" in complaint("init", site.write("note.md", "An axolotl."))
    site.init().sync()
    shutil.move(site.vault, missing)
    assert f"{site.vault} is unavailable" in complaint("sync")


def test_a_moved_vault_keeps_its_archive(site):
    site.write("note.md", "An axolotl.")
    site.init().sync()
    moved = shutil.move(site.vault, site.folder / "moved")
    assert main(["init", str(moved)]) == 0
    assert places.find_state(str(moved)) == str(site.state)


def test_changes_apply_while_it_runs_and_a_bad_one_changes_nothing(site):
    site.write("note.md", "An axolotl.")
    site.init().start()
    good = config.read_text(site.state)
    site.configure("embed_digest = maybe")
    eventually(lambda: "changes are not applied" in site.read("vaultd/STATUS.md"))
    assert site.found("axolotl") == ["note.md"]

    other = site.write("other/MEMORY.md", "A zebra.", site.folder).parent
    site.write("config.toml", good.replace("workspaces = [", f"workspaces = [{json.dumps(str(other))}, "), site.state)
    eventually(lambda: site.found("axolotl") == ["note.md"] and site.found("zebra"))
    assert site.ask("status")["daemon"] == site.daemon.pid and not site.problems


def test_long_work_shows_progress_on_a_terminal(site):
    for number in range(1100):
        site.write(f"{number}.md", "Text.")
    site.init().tamper("from vaultd.cli import progress; progress._INTERVAL_SECONDS = 0")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with subprocess.Popen([*site.command, "sync"], env=site.environment, stderr=terminal):
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as output, suppress(OSError):
            while part := output.read(4096):
                shown += part
    assert b"Indexing" in shown and b"items" in shown


def test_a_workspace_names_its_vault(site):
    assert site.init().json("status", "--vault", site.workspace)["vault"] == str(site.vault)
