"""config.toml: the only place that can name paths, models, endpoints or commands."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from vaultd import files, places
from vaultd.errors import NewerFormatError, VaultdError

FORMAT = 1
AUTOMATIC = "auto"
OFF = "none"

Positive = Annotated[int, msgspec.Meta(gt=0)]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class WriterSettings(_Section, frozen=True):
    model: str = ""
    endpoint: str = ""
    api_key_env: str = ""
    command: tuple[str, ...] = ()
    calls_per_hour: Positive = 60

    def __post_init__(self) -> None:
        if self.endpoint and not self.model:
            raise ValueError("An `endpoint` needs a `model`")

    @property
    def enabled(self) -> bool:
        return bool(self.model or self.command)


class ContextSettings(_Section, frozen=True):
    budget: Positive = 25_000
    separate: tuple[Literal["agent", "project", "topic"], ...] = ()
    share_with_groups: bool = False


class OwnerJob(_Section, frozen=True):
    name: str
    command: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    schedule: str = ""
    at: str = ""
    time_limit: Positive = 3600


class Config(_Section, frozen=True):
    vault: Path
    format: Positive = FORMAT
    workspaces: tuple[Path, ...] = ()
    sessions: tuple[Path, ...] = ()
    follow_links: tuple[Path, ...] = ()
    owners: tuple[str, ...] = ()
    embedder: str = AUTOMATIC
    reranker: str = "ms-marco-minilm"
    extractor: Literal["auto", "none"] = "auto"
    ssot_folder: str = "SSoT"
    embed_digest: bool = True
    context: ContextSettings = ContextSettings()
    writer: WriterSettings = WriterSettings()
    large_writer: WriterSettings = WriterSettings()
    jobs: tuple[OwnerJob, ...] = ()

    @property
    def agent_folders(self) -> tuple[Path, ...]:
        """The workspaces; the vault itself unless one is given."""
        return tuple(dict.fromkeys(self.workspaces)) or (self.vault,)


def _path(_: type, value: object) -> Path:
    if not isinstance(value, str) or not os.path.isabs(os.path.expanduser(value)):
        raise ValueError("Expected a path that starts with / or ~")
    return Path(places.absolute(value))


def parse(text: str, source: Path) -> Config:
    try:
        settings = tomllib.loads(text)
        if isinstance(version := settings.get("format"), int) and version > FORMAT:
            raise NewerFormatError(f"{source} has format {version}, from a newer vaultd: upgrade to use it.")
        for key in ("embedder", "reranker", "extractor"):
            if (name := str(settings.get(key, "")).lower()) in (AUTOMATIC, OFF):
                settings[key] = name
        # TOML's own dates become text, so that a job's time needs no quotes.
        return msgspec.convert(msgspec.to_builtins(settings), Config, dec_hook=_path)
    except RecursionError as error:
        raise VaultdError(f"{source} is not valid: it is nested too deeply.") from error
    except (ValueError, msgspec.ValidationError) as error:
        raise VaultdError(f"{source} is not valid. {_cause(str(error))}") from error


def _cause(message: str) -> str:
    unknown = re.match(r"Object contains unknown field `(.*?)`(?: - at `\$\.(\w+))?", message)
    if not unknown:
        return f"{' '.join(message.replace('$.', '').split())}."
    from difflib import get_close_matches

    name, section = unknown.groups()
    if name in Config.__struct_fields__:
        return f"`{name}` belongs above the first [section]."
    kinds = {None: Config, "context": ContextSettings, "jobs": OwnerJob}
    nearest = get_close_matches(name.lower(), kinds.get(section, WriterSettings).__struct_fields__, 1)
    ending = f": did you mean `{nearest[0]}`?" if nearest else "."
    return f"There is no setting `{name}`{f' in [{section}]' if section else ''}{ending}"


def read_text(state: Path) -> str:
    path = state / places.CONFIG_NAME
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise VaultdError(f"{path} is not UTF-8 text.") from error


def load(state: Path) -> Config:
    return parse(read_text(state), state / places.CONFIG_NAME)


def update(state: Path, changes: Mapping[str, Any], start_from: str | None = None) -> Config:
    """Set top-level settings (None removes one), keeping the owner's comments. Creates the config if need be."""
    import tomlkit

    path = state / places.CONFIG_NAME
    if start_from is None and path.exists():
        start_from = read_text(state)
        parse(start_from, path)
    document = tomlkit.parse(start_from or f"format = {FORMAT}\n")
    for key, value in changes.items():
        if value is None:
            document.pop(key, None)
        else:
            document[key] = value
    text = tomlkit.dumps(document)
    config = parse(text, path)
    for root in (config.vault, *config.workspaces):
        if state.is_relative_to(root) and not files.is_hidden(state.relative_to(root).as_posix()):
            raise VaultdError(f"vaultd's own data ({state}) cannot be kept inside {root}: set VAULTD_HOME elsewhere.")
    state.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    state.mkdir(mode=0o700, exist_ok=True)
    files.replace(state, places.CONFIG_NAME, text, mode=0o600, durable=True)
    return config
