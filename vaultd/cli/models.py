"""models: listing, choosing and downloading."""

import argparse
import json
import shlex
from pathlib import Path
from typing import Any

from vaultd import places
from vaultd.cli.parser import add_json_option, add_vault_option
from vaultd.cli.setup import model_name
from vaultd.errors import VaultdError


def configure_models(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)
    actions = parser.add_subparsers(metavar="ACTION")

    def action(name: str, help: str, run: Any) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=help, description=f"{help}.")
        add_vault_option(added)
        added.set_defaults(run=run)
        return added

    add_json_option(action("list", "List the presets (the default action)", models))
    action("use", "Choose the embedder", _use).add_argument(
        "name", metavar="MODEL", help="a preset, a GGUF file, a hub name, auto or none"
    )
    action("download", "Download a model now", _download).add_argument(
        "name", metavar="MODEL", nargs="?", help="default: all that this vault uses"
    )
    writer = action("writer", "Turn a writer model on or off", _writer)
    writer.add_argument(
        "name",
        metavar="MODEL",
        nargs="?",
        help="a preset (default: qwen3-1.7b), a GGUF file, a hub name, claude-code, codex, or off",
    )
    writer.add_argument("--endpoint", metavar="URL", help="an OpenAI-compatible server that has this model")
    writer.add_argument(
        "--api-key-env", metavar="VARIABLE", help="the environment variable that holds the server's key"
    )
    writer.add_argument("--command", help="a command that reads a prompt and prints JSON")
    writer.add_argument("--large", action="store_true", help="use it for the large jobs only")


def models(options: argparse.Namespace) -> None:
    from vaultd import config
    from vaultd.models import store
    from vaultd.models.presets import PRESETS

    cache = Path(places.model_cache())
    presets = [
        {
            "name": name,
            "kind": preset.kind,
            "downloaded": store.locate(name, cache) is not None,
            "description": preset.description,
        }
        for name, preset in PRESETS.items()
    ]
    chosen = {}
    if options.vault or places.known_vaults():
        settings = config.load(Path(places.find_state(options.vault)))
        writer = settings.writer.model or shlex.join(settings.writer.command) or config.OFF
        chosen = {"embedder": settings.embedder, "reranker": settings.reranker, "writer": writer}
    if getattr(options, "json", False):
        print(json.dumps(chosen | {"cache": str(cache), "presets": presets}))
        return
    for preset in presets:
        print(f"{'*' if preset['downloaded'] else ' '} {preset['name']:<18}{preset['kind']:<10}{preset['description']}")
    print(f"\n* downloaded, in {cache}", *(f"{role}: {name}" for role, name in chosen.items()), sep="\n")


def _use(options: argparse.Namespace) -> None:
    from vaultd import config

    settings = config.update(Path(places.find_state(options.vault)), {"embedder": model_name(options.name)})
    print(f"The embedder is now {settings.embedder}. Keyword search carries on while the notes are embedded again.")


def _download(options: argparse.Namespace) -> None:
    from vaultd import config
    from vaultd.cli.ask import ask
    from vaultd.models import store
    from vaultd.models.presets import EXTRACTOR_BASE
    from vaultd.models.writer import HOST_COMMANDS

    names = [options.name]
    if not options.name:
        state = places.find_state(options.vault)
        settings = config.load(Path(state))
        writers = [
            w.model
            for w in (settings.writer, settings.large_writer)
            if not (w.endpoint or w.command or w.model in HOST_COMMANDS)
        ]
        embedder = ask(state, {"op": "status"})["embedder"]["name"]
        extractor = config.OFF if settings.extractor == config.OFF else EXTRACTOR_BASE
        names = [embedder, settings.reranker, extractor, *writers]
    for name in dict.fromkeys(names):
        if name and name != config.OFF:
            print(f"{name}: {store.obtain(name, Path(places.model_cache())).path}")


def _writer(options: argparse.Namespace) -> None:
    from vaultd import config
    from vaultd.models.presets import DEFAULT_WRITER
    from vaultd.models.writer import HOST_COMMANDS

    state, key = Path(places.find_state(options.vault)), "large_writer" if options.large else "writer"
    if options.name in ("off", config.OFF):
        config.update(state, {key: None, "large_writer": None})
        print("The writer model is off.")
        return
    old = config.load(state)
    if options.large and not old.writer.enabled:
        raise VaultdError("Turn on a writer for the small jobs first, without --large.")
    if options.endpoint and not options.name:
        raise VaultdError("Name the model that the endpoint should use.")
    is_remote = options.endpoint or options.command or options.name in HOST_COMMANDS
    table = {
        "model": options.name if is_remote else model_name(options.name or DEFAULT_WRITER),
        "endpoint": options.endpoint,
        "api_key_env": options.api_key_env,
        "command": shlex.split(options.command or ""),
        "calls_per_hour": getattr(old, key).calls_per_hour,
    }
    config.update(state, {key: {name: value for name, value in table.items() if value}})
    print(
        "The writer model is on. "
        + ("Redacted conversations will be sent to it." if is_remote else "It is downloaded when first needed.")
    )
