"""A scratch vault with a scratch HOME, and the ways that users reach it: command line, daemon and mailbox."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest import mock

import psutil

from vaultd import places
from vaultd.cli.setup import set_up
from vaultd.daemon import locks
from vaultd.daemon.engine import Engine
from vaultd.daemon.operations import perform
from vaultd.mailbox import client
from vaultd.mailbox.client import daemon_pid
from vaultd.mailbox.operations import check
from vaultd.models.presets import EXTRACTOR_BASE
from vaultd.models.store import obtain

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command line does, for searches in this process

MODEL_CACHE = Path(os.environ.get("VAULTD_TEST_CACHE") or Path(tempfile.gettempdir(), "vaultd-test-models"))
PROJECT = Path(__file__).parent.parent
_OUTSIDE = dict(os.environ)


def model_file(name):
    """A model's GGUF file, downloaded once and kept between runs, also from within a site, which is offline."""
    with mock.patch.dict(os.environ, _OUTSIDE, clear=True):
        return obtain(name, MODEL_CACHE).path


def eventually(condition, timeout=40):
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)
    return value


def is_running(process):
    """Of a psutil process. One that only waits to be reaped is not."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def paths(answer):
    return [result["path"] for result in answer["results"]]


def snapshot(folder):
    """Each file's bytes and modification time."""
    return {
        path.relative_to(folder).as_posix(): (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file()
    }


class Clock:
    def __init__(self, now):
        self.now = now

    def __call__(self):
        return self.now


class Site:
    """`vault`, `workspace` and `sessions` are folders. Nothing is set up until `init`."""

    def __init__(self, folder):
        self.folder = folder = folder.resolve()
        self.vault, self.workspace, self.sessions, self.home = (
            folder / name for name in ("vault", "workspace", "sessions", "home")
        )
        for path in (self.vault, self.workspace, self.sessions, self.home):
            path.mkdir(parents=True)
        self.environment = {
            "HOME": str(self.home),
            "VAULTD_HOME": str(self.home / "data"),
            "VAULTD_CACHE": str(MODEL_CACHE),
            "HF_HUB_OFFLINE": "1",
            "TZ": "UTC",
            "PATH": os.defpath,
            "PYTHONPATH": str(PROJECT),
        }
        self.command = [sys.executable, "-m", "vaultd"]
        self.daemon = None
        self._state = None
        self._requests = count()

    def init(self, embedder="none", *, workspace=True, encoder=False):
        """Without `encoder`, conversations are read by their wording alone, whatever is in the cache."""
        self._state, _ = set_up(str(self.vault), [str(self.workspace)] * workspace, [str(self.sessions)], str(embedder))
        if encoder:
            model_file(EXTRACTOR_BASE)
        elif "extractor" not in (self.state / "config.toml").read_text():
            self.configure('extractor = "none"')
        return self

    @property
    def state(self):
        return self._state or Path(places.state_folder(str(self.vault)))

    def configure(self, toml):
        with (self.state / "config.toml").open("a") as file:
            file.write(f"\n{toml}\n")

    def write(self, path, content, root=None):
        target = (root or self.vault) / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content.encode() if isinstance(content, str) else content)
        return target

    def read(self, path, root=None):
        """A file's text, or nothing if it is not there."""
        target = (root or self.vault) / path
        return target.read_text() if target.exists() else ""

    @property
    def headers(self):
        return self.read("RECENT-HEADERS.md", self.workspace)

    def run(self, *arguments, stdin=b"", ok=True):
        """The command line, as a process."""
        done = subprocess.run(
            [*self.command, *map(str, arguments)],
            env=self.environment,
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            timeout=120,
        )
        assert (done.returncode == 0) == ok, done.stderr.decode()
        assert b"Traceback" not in done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def launch(self, **popen):
        """The real daemon, not waited for."""
        with (self.folder / "daemon.log").open("ab") as log:
            self.daemon = subprocess.Popen(
                [*self.command, "run", str(self.vault)],
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **popen,
            )
        return self.daemon

    def start(self, **popen):
        """The real daemon, once it has caught up on keywords."""
        self.launch(**popen)
        eventually(lambda: self.daemon.poll() is not None or daemon_pid(self.state))
        assert self.daemon.poll() is None, self.log
        assert "error" not in (answer := client.ask(str(self.state), {"op": "sync", "no_models": True}, 120)), answer
        return self

    def stop(self, how=signal.SIGTERM):
        if daemon := self.daemon:
            self.daemon = None
            daemon.send_signal(how)
            return daemon.wait(30)
        return None

    def tamper(self, code):
        """Have later commands and daemons run some Python first, to inject a fault or shorten a wait."""
        self.command = [sys.executable, "-c", f"{code}\nimport sys, vaultd.cli\nsys.exit(vaultd.cli.main())"]
        return self

    @property
    def workers(self):
        return [child for child in psutil.Process(self.daemon.pid).children(recursive=True) if is_running(child)]

    @property
    def problems(self):
        """What `status` says is wrong, as one text. It is asked as the command line asks."""
        return " ".join(client.ask(str(self.state), {"op": "status"}, 60)["problems"])

    @property
    def log(self):
        return self.read("daemon.log", self.folder)

    def ask(self, op, root=None, *, timeout=60, **fields):
        """A request through the vault's mailbox, as an agent writes one."""
        name = f"request-{next(self._requests)}.json"
        self.write(f"vaultd/inbox/{name}", json.dumps({"op": op, **fields}), root)
        return json.loads(eventually(lambda: self.read(f"vaultd/outbox/{name}", root), timeout))

    def found(self, query, mode="keyword"):
        return paths(self.ask("search", query=query, mode=mode))

    @contextmanager
    def entered(self):
        """Give this process the site's HOME and folders, and stop the daemon at the end."""
        names = ("HOME", "VAULTD_HOME", "VAULTD_CACHE", "HF_HUB_OFFLINE", "TZ")
        try:
            with mock.patch.dict(os.environ, {name: self.environment[name] for name in names}):
                time.tzset()
                yield self
        finally:
            time.tzset()
            self.stop()

    @contextmanager
    def engine(self, clock=time.time):
        """The daemon's own engine in this process, with no threads: `engine.ask(op, **fields)` does all the work."""
        with locks.as_the_writer(self.state, wait=False) as is_writer:
            assert is_writer
            engine = Engine(self.state, clock=clock)
            engine.ask = lambda op, **fields: perform(
                engine, *check({"op": op, **fields}, by_owner=True), by_owner=True
            )
            try:
                yield engine
            finally:
                engine.close()

    def sync(self, clock=time.time):
        with self.engine(clock) as engine:
            answer = engine.ask("sync")
        assert "error" not in answer, answer
        return answer


def index_contents(engine):
    """All that the keyword index holds, free of ids, to compare an incremental index with a fresh one."""
    db = engine.index.db
    of_doc = "JOIN docs ON docs.id = doc"
    tables = {
        "files": "SELECT root, path, name, hash, doc > 0, skipped, warning FROM files",
        "docs": "SELECT root, path, title, standing, digest, day, verified FROM docs",
        "entries": f"SELECT root, path, number, role, time, tool, error, text FROM entries {of_doc}",
        "chunks": f"SELECT root, path, time, kind, start, end, context, key, length FROM chunks {of_doc}",
        "links": f"SELECT root, path, place, target, subpath, label, embed, line FROM links {of_doc}",
        "facets": f"SELECT root, path, key, value FROM facets {of_doc}",
        "conversations": "SELECT session, part, project, kind, started, ended, first, last, prompts FROM conversations",
        "words": "SELECT term, cnt FROM word_counts",
    }
    return {name: sorted(db.execute(sql)) for name, sql in tables.items()}
