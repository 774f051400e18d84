"""status, sync and jobs."""

from functools import partial

from vaultd.daemon import status as health
from vaultd.daemon.engine import Engine
from vaultd.daemon.operations import Answer
from vaultd.errors import VaultdError
from vaultd.vault.roots import VAULT


def status(engine: Engine) -> Answer:
    return health.report(engine)


def sync(engine: Engine, no_models: bool) -> Answer:
    if engine.is_paused:
        raise VaultdError("Background work is paused: delete vaultd/flags/pause first.")
    engine.catch_up()
    if problem := engine.intake.notes.unavailable.get(VAULT):
        raise VaultdError(problem)
    engine.scribe.attempt("Updating Review.md", partial(engine.review, hurry=True))
    if not no_models:
        engine.extractor.obtain_now()
        engine.scribe.finish(thoroughly=True)
        if engine.config.writer.enabled:
            engine.writers.finish()
            engine.scribe.finish()
        if engine.scribe.may_have_appended:
            engine.catch_up()
        engine.models.finish()
    engine.scribe.finish(status_only=no_models)
    report = health.report(engine)
    counts = {key: report[key] for key in ("notes", "sessions", "pending")}
    unindexed = [warning for warning in health.gaps(engine) if warning not in report["problems"]]
    return counts | {"warnings": report["problems"] + unindexed}


def jobs_list(engine: Engine) -> Answer:
    return {"jobs": engine.jobs.report()}


def jobs_run(engine: Engine, name: str, by_owner: bool) -> Answer:
    outcome = engine.jobs.run(name, by_owner=by_owner)
    if not outcome["ok"]:
        raise VaultdError(f"The job {name} failed. {outcome['outcome']}")
    return outcome
