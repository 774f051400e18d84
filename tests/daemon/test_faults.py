"""Each fault gets a clear line in status, loses nothing, and heals when its cause goes."""

import http.server
import json
import os
import random
import shutil
import signal
import threading
import time
from contextlib import contextmanager

import hostfiles
import kills
import psutil
import pytest
from daytime import in_the_afternoon
from harness import eventually, is_running, paths

SHORT_WAITS = """
from vaultd.daemon import backoff, loop
from vaultd.models import embedder
loop.TICK_SECONDS = backoff.FIRST_SECONDS = 0.2
"""


def scramble(path, start, size):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(random.Random(0).randbytes(size))


@contextmanager
def stopped(site):
    """So that the daemon meets all of a change at once."""
    site.daemon.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        site.daemon.send_signal(signal.SIGCONT)


def test_a_corrupt_or_deleted_index_is_built_again(site):
    for number in range(50):
        site.write(f"{number}.md", f"Entry number{number}.")
    chat = hostfiles.OpenClaw(site.sessions).user("The axolotl needs a pump.")
    site.init().sync()
    chat.path.unlink()
    index = site.state / "index.db"
    scramble(index, 3 * 8192, index.stat().st_size - 3 * 8192)
    assert paths(site.json("search", "number7")) == ["7.md"]

    scramble(index, 3 * 8192, index.stat().st_size - 3 * 8192)
    site.launch()
    eventually(lambda: site.found("axolotl") == ["main/s1"])
    assert "index was damaged" in " ".join(site.ask("status")["notices"])

    with stopped(site):
        for path in site.state.glob("index*"):
            path.unlink()
    site.write("new.md", "A zebra.")
    eventually(lambda: index.exists() and site.found("zebra") == ["new.md"] and site.found("axolotl"))
    assert site.daemon.poll() is None and not site.problems


def test_an_archive_deleted_under_the_daemon_is_begun_again_from_what_the_hosts_have(site):
    chat = hostfiles.OpenClaw(site.sessions).user("The axolotl needs a pump.")
    site.init().tamper(SHORT_WAITS).start()
    with stopped(site):
        shutil.rmtree(site.state / "archive")
    chat.assistant("A zebra.")
    eventually(lambda: site.log.count('"started"') == 2 and site.found("zebra"))
    site.stop()
    chat.path.rename(kept := site.folder / "kept")
    assert site.run("sessions", "export", "s1").stdout == kept.read_bytes()


def test_a_damaged_archive_page_leaves_the_rest_readable_and_doctor_names_it(site):
    noise = random.Random(0).randbytes(60_000).hex(" ", 4)
    hostfiles.OpenClaw(site.sessions, "damaged").user("Read the dump.").tool("read", {}, noise)
    sound = hostfiles.OpenClaw(site.sessions, "sound").user("The axolotl needs a pump.")
    site.init().sync()
    exported = sound.path.read_bytes()
    shutil.rmtree(site.sessions / "agents")
    with site.engine() as engine:
        stored = engine.archive.db.value("SELECT data FROM segments ORDER BY size DESC")
    archive = site.state / "archive/archive.db"
    good = archive.read_bytes()
    scramble(archive, good.index(stored[30_000:30_020]) // 8192 * 8192, 8192)
    (site.state / "index.db").unlink()

    with site.engine() as engine:
        engine.ask("sync")
        assert paths(engine.ask("search", query="axolotl")) == ["main/sound"]
        assert "damaged" in json.dumps(engine.ask("status")["faults"])
    assert site.run("sessions", "export", "sound").stdout == exported
    assert b"main/damaged" in site.run("doctor", ok=False).stdout


def test_a_dead_or_hung_worker_is_replaced(site, minilm):
    site.write("Car.md", "The mechanic replaced the brake pads.")
    site.init(minilm).tamper(SHORT_WAITS + "embedder.QUERY_PATIENCE = 2").start().ask("sync")
    site.workers[0].kill()
    site.write("Soup.md", "Simmer the lentils with cumin.")
    eventually(lambda: paths(site.ask("search", query="cooking recipe"))[:1] == ["Soup.md"])

    (hung,) = site.workers
    hung.suspend()
    answer = site.ask("search", query="mechanic")
    assert paths(answer) == ["Car.md"] and "timed out" in " ".join(answer["warnings"])
    eventually(lambda: paths(site.ask("search", query="vehicle repair"))[:1] == ["Car.md"] and not site.problems)
    assert not is_running(hung) and len(site.workers) == 1


def test_a_corrupt_model_is_named_keywords_go_on_and_mending_it_heals(site, minilm):
    model = site.write("model.gguf", minilm.read_bytes()[:2_000_000], site.folder)
    site.write("Car.md", "The mechanic replaced the brake pads.")
    site.init(model).tamper(SHORT_WAITS).start()
    eventually(lambda: "model.gguf" in site.problems)
    eventually(lambda: "model.gguf" in " ".join(site.ask("search", query="mechanic")["warnings"]))
    assert site.found("mechanic", "hybrid") == ["Car.md"]
    shutil.copyfile(minilm, model)
    eventually(lambda: not site.problems and paths(site.ask("search", query="vehicle repair")) == ["Car.md"])


def test_an_interrupted_download_is_named_and_tried_again(site, minilm):
    content, is_cut = minilm.read_bytes(), True

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            listing = {"id": "demo/model", "sha": "a" * 40, "siblings": [{"rfilename": "model.gguf"}]}
            body = json.dumps(listing).encode() if self.path.startswith("/api/") else content
            self.send_response(200)
            for name, value in {"Content-Length": len(body), "ETag": '"1"', "X-Repo-Commit": "a" * 40}.items():
                self.send_header(name, str(value))
            self.end_headers()
            return body

        def do_GET(self):
            body = self.do_HEAD()
            self.wfile.write(body[:100_000] if is_cut else body)

    cache = site.folder / "cache"
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.05,), daemon=True).start()
        site.environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_OFFLINE": "0",
            "VAULTD_CACHE": str(cache),
        }
        site.write("Car.md", "The mechanic replaced the brake pads.")
        site.init("demo/model").tamper(SHORT_WAITS).start()
        eventually(lambda: "could not be downloaded" in site.problems)
        assert site.found("mechanic", "hybrid") == ["Car.md"] and not list(cache.glob("*.gguf"))
        is_cut = False
        eventually(lambda: not site.problems and paths(site.ask("search", query="vehicle repair")) == ["Car.md"])
        hub.shutdown()
    assert [path.read_bytes() == content for path in cache.rglob("*.gguf")] == [True]


def test_after_a_long_sleep_or_a_clock_jump_missed_jobs_run_once_and_work_goes_on(site):
    shift = site.write("shift", "0", site.folder)
    shifted = f"import pathlib, time; now, shift = time.time, pathlib.Path({str(shift)!r})\n"
    shifted += "time.time = lambda: now() + int(shift.read_text())"
    in_the_afternoon(site).init().tamper(shifted + SHORT_WAITS).start()

    def move_clock(days):
        site.write("next", str(days * 86_400), site.folder).replace(shift)

    def runs():
        return site.log.count('"name": "safety-net"')

    flag = site.write("vaultd/flags/reindex", "")
    eventually(lambda: not flag.exists())  # so the jobs have begun to count
    with stopped(site):
        site.write("asleep.md", "An axolotl.")
        move_clock(30)
    eventually(lambda: runs() and site.found("axolotl"))
    eventually(lambda: "slept for over a day" in site.read("vaultd/STATUS.md"))

    move_clock(-400)
    site.write("past.md", "A zebra.")
    eventually(lambda: site.found("zebra") and site.log.count('"clock jumped"') == 2)
    past = time.strftime("%Y-%m", time.gmtime(time.time() - 360 * 86_400))
    assert all(job["next_run"] < past for job in site.ask("jobs list")["jobs"] if job["next_run"])
    eventually(lambda: not site.problems)
    assert runs() == 1


def test_a_pipe_and_unreadable_files_are_listed_and_come_back(site):
    if os.geteuid() == 0:
        if not (setpriv := shutil.which("setpriv")):
            pytest.skip("root can read anything")
        site.command[:0] = [setpriv, "--bounding-set=-all", "--inh-caps=-all"]
    known = site.write("known.md", "An axolotl.")
    site.init().start()
    os.mkfifo(site.vault / "pipe.md")
    known.chmod(0)
    folder = site.write("Closed/inner.md", "A zebra.", site.folder).parent
    folder.chmod(0o300)
    folder = folder.rename(site.vault / "Closed")

    def skipped():
        return {entry["path"]: entry["reason"] for entry in site.ask("status")["skipped"]}

    eventually(lambda: skipped().keys() == {"pipe.md", "known.md", "Closed/"})
    assert "Permission denied" in skipped()["known.md"] and site.found("axolotl") == ["known.md"]
    eventually(lambda: "not a regular file" in site.read("vaultd/STATUS.md"))
    (site.vault / "pipe.md").unlink()
    known.chmod(0o644)
    folder.chmod(0o755)
    eventually(lambda: not skipped() and site.found("zebra"))


def test_a_checkout_that_changes_10000_files_is_followed(site):
    names = [f"{number % 20}/{number}.md" for number in range(10_000)]
    site.write("stays.md", "An axolotl.")
    for name in names[:1000]:
        site.write(name, "before")
    site.init().start()
    for name in names[:500]:
        (site.vault / name).unlink()
    for name in names[500:]:
        site.write(name, "after")
    assert site.found("axolotl") == ["stays.md"]
    eventually(lambda: (status := site.ask("status"))["notes"] == 9501 and not status["pending"], 120)
    eventually(lambda: site.found("before") == [] and not site.problems)


def test_case_22_workers_level_off_and_none_outlives_the_daemon(site):
    calls, hangs = site.write("calls", "", site.folder), site.folder / "hangs"
    stub = f"echo >> {calls}; if [ -e {hangs} ]; then rm {hangs}; sleep 600; fi; echo '{{\"items\": []}}'"
    site.init().configure(f"[writer]\ncommand = {json.dumps(['sh', '-c', stub])}\ncalls_per_hour = 1000")
    impatient = "from vaultd.memory import pacing; from vaultd.models import writer\n"
    site.tamper(impatient + "writer.PATIENCE = 1.5; pacing.FIRST_BACK_OFF = pacing.LONGEST_BACK_OFF = 0.1").start()
    daemon, seen, sizes = psutil.Process(site.daemon.pid), set(), []

    def is_hanging():
        seen.update(workers := site.workers)
        assert len(workers) <= 4  # the worker, its shell, and what that runs
        return not hangs.exists()

    for batch in range(4):
        for number in range(50):
            chat = hostfiles.OpenClaw(site.sessions, f"s{batch}-{number}")
            chat.user(f"Let's go with pump {batch}-{number}.").assistant("Ordered.")
        site.ask("sync", no_models=True)
        hangs.touch()
        eventually(is_hanging)
        sizes.append(daemon.memory_info().rss)
    assert site.ask("status")["sessions"] == 200 and sizes[-1] < sizes[1] + 30e6
    seen.update(site.workers)
    site.stop(signal.SIGKILL)
    eventually(lambda: not any(map(is_running, seen)))


def test_kills_at_random_moments_lose_and_double_nothing(site):
    load, faults = kills.run(site.init(), kills=4, seed=1, longest_life=0.7)
    assert faults == [] and load.marks
