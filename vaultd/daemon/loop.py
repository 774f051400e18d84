"""The daemon: threads for the stages, and a slow tick that notices what no event tells."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from enum import Enum
from pathlib import Path

from vaultd import config, db, scheduler
from vaultd.daemon import housekeeping, incidents, status
from vaultd.daemon.answering import Answering
from vaultd.daemon.engine import Engine, damaged_index_files
from vaultd.daemon.watching import Watching
from vaultd.errors import VaultdError, explain
from vaultd.log import logger
from vaultd.service.notify import notify, watchdog_seconds

TICK_SECONDS = 5.0
POLL_SECONDS = 0.25
RESCAN_SECONDS = 15 * 60
_POLLED_RESCAN_SECONDS = 2.0
_SLEPT_SECONDS = 10  # more than this between the wall clock and the steady one: the machine slept, or the clock jumped
_LONG_SLEEP_SECONDS = 86_400
_PROGRESS_SECONDS = 10
_STOP_SECONDS = 2.5
_LAST_STOP_SECONDS = 4.0  # even if the main thread is stuck, as it is on a network drive that went away
_CONFIG_SETTLE_SECONDS = 0.2
_TIDY_AFTER_SLEEP_SECONDS = 120
# A step that takes this long is stuck, and the service manager's watchdog is left to restart the daemon.
_STUCK_COLLECTING_SECONDS = 120
_STUCK_INDEXING_SECONDS = 1800
# A thread that wants the interpreter waits this long for a busy one. The default, 5 ms, is paid for each SQL row.
_SWITCH_SECONDS = 0.0002


class Ending(Enum):
    STOP = "stop"
    RESTART = "restart"  # the config changed
    REPAIR = "repair"  # the index is damaged, or a database is gone


class Daemon:
    def __init__(self, state: Path):
        self.engine = Engine(state)
        if not self.engine.config.vault.is_dir() and not self.engine.index.get("docs"):
            raise VaultdError(f"The vault {self.engine.config.vault} does not exist.")
        self._stopping = threading.Event()
        self._attention = threading.Event()
        self._ending: Ending | None = None
        self._answering = Answering(self.engine, self._repair_if_damaged)
        self._watching = Watching(self.engine, self._answering, self._attention)
        self._threads: list[threading.Thread] = []
        self._compared = self._reported = time.monotonic()
        self._clock_gap = time.time() - time.monotonic()
        self._was_behind = True
        self._progress = (-1, 0)
        self._started = time.time()
        self._tidied = float("-inf")
        self._repair_lock = threading.Lock()
        self.is_told_to_stop = False

    def stop(self, ending: Ending = Ending.STOP) -> None:
        self._ending = self._ending or ending
        self._attention.set()

    def _on_signal(self, *_: object) -> None:
        def stop_in_time() -> None:
            self.stop()
            time.sleep(_LAST_STOP_SECONDS)
            os._exit(0)

        self.is_told_to_stop = True
        # On a thread, since the handler may interrupt this one while it holds the event's lock.
        threading.Thread(target=stop_in_time, daemon=True).start()

    def run(self) -> Ending:
        engine = self.engine
        sys.setswitchinterval(_SWITCH_SECONDS)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        engine.models.warm()
        # Built now, by one thread, so that no first question pays for them.
        _ = (
            engine.searcher,
            engine.memory,
            engine.jobs,
            engine.scribe.write_up,
            engine.config.writer.enabled and engine.writers,
        )
        engine.injector.warm()
        engine.health.on_change = engine.writing_up.wake
        engine.health.on_damage = self._attention.set
        engine.intake.on_compared = self._on_compared
        self._watching.refresh()
        for stage in engine.stages.values():
            self._start(stage.name, stage.run, lambda: engine.is_paused)
        self._start("mailbox", self._answering.stage.run, lambda: False)
        alarms = scheduler.Alarms(
            filter(None, (job.schedule for job in engine.jobs.all.values())), engine.running_jobs.wake
        )
        logger().info("started", vault=str(engine.config.vault), pid=os.getpid())
        notify("READY=1")
        tick = min(TICK_SECONDS, watchdog_seconds() or TICK_SECONDS)
        while not self._ending:
            was_woken = self._attention.wait(min(tick, POLL_SECONDS) if self._watching.must_poll else tick)
            self._attention.clear()
            if not self._ending:
                with engine.health.guard("Upkeep"):
                    self._tick(alarms, was_woken=was_woken)
                self._show_life()
        notify("STOPPING=1" if self._ending is Ending.STOP else "WATCHDOG=1")
        alarms.close()
        self._shut_down()
        return self._ending

    def _start(self, name: str, run: Callable[..., None], is_paused: Callable[[], bool]) -> None:
        thread = threading.Thread(
            target=run, args=(self.engine.health, self._stopping, is_paused), name=name, daemon=True
        )
        thread.start()
        self._threads.append(thread)

    def _on_compared(self) -> None:
        self._answering.wake()
        if self.engine.intake.comparisons == 1:
            self._attention.set()

    def _show_life(self) -> None:
        is_stuck = (
            self._answering.stage.busy_seconds > _STUCK_COLLECTING_SECONDS
            or self.engine.indexing.busy_seconds > _STUCK_INDEXING_SECONDS
        )
        if not is_stuck and all(thread.is_alive() for thread in self._threads):
            problem = next(iter(self.engine.health.problems), "Healthy.")
            notify("WATCHDOG=1", f"STATUS={' '.join(problem.split())}")

    def _repair_if_damaged(self) -> bool:
        """Says whether the daemon is about to start again with a new index."""
        with self._repair_lock:
            health = self.engine.health
            is_suspect, health.saw_damage = health.saw_damage, False
            if db.is_any_replaced() or (is_suspect and damaged_index_files(self.engine.state)):
                self.stop(Ending.REPAIR)
            return self._ending is Ending.REPAIR

    def _tick(self, alarms: scheduler.Alarms, *, was_woken: bool) -> None:
        engine, now = self.engine, time.monotonic()
        if self._repair_if_damaged():
            return
        gap, self._clock_gap = self._clock_gap, time.time() - now
        if has_slept := abs(jump := self._clock_gap - gap) > _SLEPT_SECONDS:
            self._note_jump(jump)
        is_polling = self._watching.must_poll
        interval = max(_POLLED_RESCAN_SECONDS, 20 * engine.intake.comparison_seconds) if is_polling else RESCAN_SECONDS
        is_due = has_slept or now - self._compared > interval
        has_moved = self._watching.has_moved()
        if is_polling:
            self._answering.wake()
        if was_woken or is_due or has_moved or self._watching.is_unsettled:
            self._check_config()
            # A drive that was remounted, as during a sleep, looks the same as before but has lost its watches.
            self._watching.refresh(anew=is_due and not is_polling)
        if is_due or has_moved or engine.intake.notes.unavailable:
            self._compared = now
            engine.intake.compare_all()
            engine.indexing.wake()
        if is_due:
            alarms.check_clock()
            engine.running_jobs.wake()
        self._log_progress(now)
        if has_slept:  # whoever asked just before the sleep has yet to take their answer
            self._tidied = now - RESCAN_SECONDS + _TIDY_AFTER_SLEEP_SECONDS
        if engine.intake.comparisons and now - self._tidied > RESCAN_SECONDS:
            self._tidied = now
            housekeeping.tidy(engine, self._started)

    def _note_jump(self, seconds: float) -> None:
        """A laptop's every nap is only logged: STATUS.md may be synced."""
        logger().info("clock jumped", seconds=round(seconds))
        if seconds > _LONG_SLEEP_SECONDS:
            news = "The machine slept for over a day, or its clock jumped ahead. Missed jobs run once."
            incidents.record(self.engine.state, news)
        elif seconds < 0:
            incidents.record(self.engine.state, "The clock was set back. Jobs are scheduled from the new time.")
        self.engine.writing_up.wake()

    def _check_config(self) -> None:
        """A config that cannot be used changes nothing: the daemon carries on with the one it has."""
        try:
            if config.load(self.engine.state) != self.engine.config:
                time.sleep(_CONFIG_SETTLE_SECONDS)  # the first half of a file that is being saved can be valid
                if (settings := config.load(self.engine.state)) != self.engine.config:
                    if settings.vault != self.engine.config.vault and not settings.vault.is_dir():
                        raise VaultdError(f"The vault {settings.vault} does not exist.")
                    self.stop(Ending.RESTART)
            self.engine.health.report("config", "")
        except (OSError, VaultdError) as error:
            self.engine.health.report("config", f"The config's changes are not applied. {explain(error)}")

    def _log_progress(self, now: float) -> None:
        engine = self.engine
        if now - self._reported < _PROGRESS_SECONDS or self._progress == (
            done := (engine.intake.files_read, engine.models.embedded)
        ):
            return
        self._reported, self._progress = now, done
        backlog = status.pending(engine)
        if backlog or self._was_behind:
            logger().info(
                "indexing" if backlog else "up to date", files_read=done[0], embedded=done[1], pending=backlog
            )
        self._was_behind = backlog > 0

    def _shut_down(self) -> None:
        """Every step is one transaction, so a thread that does not stop in time can be left to the process's end."""
        self._stopping.set()
        self._watching.close()
        self._answering.close()
        for stage in (*self.engine.stages.values(), self._answering.stage):
            stage.wake()
        self.engine.health.on_change = lambda: None
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        if self._ending is not Ending.STOP:
            self.engine.stop_models()  # they would stay this process's children, with nobody to reap them
        logger().info("stopped", why=self._ending and self._ending.value)
