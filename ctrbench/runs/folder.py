"""The folder that one run leaves. docs/runs.md describes its files."""

import errno
import json
import logging
import os
import re
import secrets
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import yaml
from filelock import FileLock, Timeout

from ctrbench.errors import Diverged, RunError, UserError, reading, require_readable
from ctrbench.files import atomic, checksum, sync, write_json
from ctrbench.runs import machine, migration, predictions, settings
from ctrbench.runs.process import log_copied_to, sigterm_as_interrupt

if TYPE_CHECKING:
    import numpy as np

FORMAT = 2
RESULT = "result.json"
_ENCODER = ("encoder.json", "feature_dict.json", "vocabularies.arrow", "arrays.safetensors")
_DRAFTS = ("." + "[0-9a-f]" * 8 + ".*", ".tmp??????")  # ours, and those of safetensors
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_RESERVE_BYTES = 1 << 18
_SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # ten times faster where it is built

log = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.weights = self.path / "weights.safetensors"
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.score_check = self.path / "score_check.safetensors"
        self._lock = self.path / ".lock"
        self._reserve = self.path / ".reserve"

    def __repr__(self) -> str:
        return f"RunFolder({str(self.path)!r})"

    @classmethod
    def create(cls, parent: Path, config: dict[str, Any], **facts: Any) -> Self:
        """A new folder under `parent`. It appears with all that a resume needs, or not at all."""
        now = datetime.now().astimezone()
        model, data = config["model"]["name"], config["data"]["name"]
        names = "_".join(re.sub(r"[^\w-]+", "-", name)[:32] for name in (model, data))
        path = Path(parent) / f"{now:%Y-%m-%d_%H-%M-%S}_{names}_{secrets.token_hex(3)}"
        result = {"format": FORMAT, "status": "running", "error": None, "model": model}
        result |= {"data": data, "seed": config["seed"], "started": now.isoformat(), **facts}
        draft = cls(path.with_name(f".{path.name}"))
        try:
            draft.path.mkdir(parents=True)
            draft.write_config(config)
            # A copy and no checksum, so that an edit can be named and undone.
            draft._write_result(_strict(result | {"settings": config}))
            draft.path.rename(path)
        except OSError as error:
            shutil.rmtree(draft.path, ignore_errors=True)
            raise UserError(
                f"cannot record a run in {parent}: {error.strerror}; "
                "use a folder that can be written to and has room"
            ) from error
        return cls(path)

    @property
    def result(self) -> dict[str, Any]:
        """result.json. A `running` run whose process is gone reads as `interrupted`."""
        result = self._stored_result()
        if result["status"] == "running" and not self._is_alive():
            result = self._stored_result()  # it may have finished since the first look
            if result["status"] == "running":
                result |= {"status": "interrupted", "error": "its process ended without a result"}
        return self._upgraded(result) if result["format"] == 1 else result

    @property
    def config(self) -> dict[str, Any]:
        """config.yaml, which is refused if it no longer says what the run was made with."""
        config = self._read("config.yaml", lambda text: yaml.load(text, _SafeLoader), dict)
        if (result := self._stored_result())["format"] == 1:
            return migration.upgraded_config(config)
        if (recorded := result.get("settings")) and (
            edit := settings.first_edit(recorded, _strict(config))
        ):
            file = self.path / "config.yaml"
            raise UserError(f"{file} has changed: {edit}; put that back, or start a new run")
        return config

    @property
    def has_encoder(self) -> bool:
        return _ENCODER[0] in self._checksums()

    @property
    def history(self) -> list[dict[str, Any]]:
        """One entry for each evaluation so far."""
        if not (self.path / "history.json").exists():
            return []
        return self._read("history.json", json.loads, list)

    def predictions(self, split: str, *columns: str) -> dict[str, "np.ndarray"]:
        """A split's saved columns by name: those asked for that it has, or all of them."""
        return predictions.read(self.predictions_path(split), columns)

    def predictions_path(self, split: str) -> Path:
        return self.path / f"predictions_{split}.parquet"

    def checksum(self, file: Path) -> str:
        """The recorded one, or for a run that has none, the file's own."""
        with reading(file):
            return self._checksums().get(file.name) or checksum(file)

    def verify(self) -> None:
        """Refuse the run unless each file that it needs can be read, and is as it was written."""
        for name, recorded in self._checksums().items():
            require_readable(file := self.path / name)
            with reading(file):
                is_changed = recorded and checksum(file) != recorded
            if is_changed:
                raise UserError(
                    f"{file} is cut short, damaged or edited: its checksum differs from the "
                    "recorded one; copy it again or repeat the run"
                )

    def seal(self, *files: Path) -> None:
        """Add these to the files that the run needs: force them to disk, and record checksums."""
        for file in files:
            sync(file)
        self.update(checksums={f.relative_to(self.path).as_posix(): checksum(f) for f in files})

    def seal_encoder(self) -> None:
        self.seal(*(file for name in _ENCODER if (file := self.path / name).exists()))

    def write_config(self, config: dict[str, Any]) -> None:
        with atomic(self.path / "config.yaml", durable=True) as draft:
            text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
            draft.write_text(text, encoding="utf-8")

    def write_history(self, history: list[dict[str, Any]]) -> None:
        write_json(self.path / "history.json", _strict(history))

    def write_predictions(
        self,
        split: str,
        labels: "np.ndarray",
        logits: "np.ndarray",
        weights: "np.ndarray | None" = None,
        groups: "np.ndarray | None" = None,
        events: "np.ndarray | None" = None,
    ) -> None:
        """Save a split's scores. The weights can give them again, so a full disk only warns."""
        try:
            with atomic(self.predictions_path(split)) as draft:
                predictions.write(draft, labels, logits, weights, groups, events)
        except OSError as error:
            if error.errno not in _DISK_FULL:
                raise
            log.warning("The disk is full, so the %s predictions were not saved.", split)

    def update(self, **fields: Any) -> None:
        """Merge `fields` into result.json, nested mappings key by key."""
        self._write_result(_merged(self._stored_result(), _strict(fields)))

    @contextmanager
    def recording(self) -> Iterator[Self]:
        """Mark the run as alive, keep its log, and record how the block ends."""
        with self._claimed(), log_copied_to(self.path / "run.log"), sigterm_as_interrupt():
            machine.forget_earlier_peak()
            where = {"versions": machine.versions(), "hardware": machine.hardware()}
            self.update(status="running", error=None, **where)
            try:
                yield self
                for path in (*filter(Path.is_file, self.path.iterdir()), self.path.parent):
                    sync(path)  # the folder's own turn comes with result.json
            except BaseException as error:
                self._end(*_outcome(error))
                raise
            self._end("done", None)
            self.checkpoint.unlink(missing_ok=True)  # last, so that a kill never costs the training

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        """Hold the lock that the system drops with the process, and disk space for the result."""
        lock = FileLock(self._lock)
        try:
            lock.acquire(timeout=1)  # a reader holds it for a moment
        except Timeout:
            raise UserError(f"{self.path} is still running; wait for it or stop it") from None
        except OSError as error:
            raise UserError(f"cannot write to {self.path}: {error.strerror}") from error
        try:
            for pattern in _DRAFTS:  # left by a killed run
                for draft in self.path.glob(pattern):
                    draft.unlink()
            with suppress(OSError), atomic(self._reserve) as draft:
                draft.write_bytes(os.urandom(_RESERVE_BYTES))  # zeros could be compressed away
            yield
        except OSError as error:
            if error.errno not in _DISK_FULL:
                raise
            command = shlex.join(["ctrbench", "resume", str(self.path)])
            raise RunError(f"the disk is full; make room, then: {command}") from error
        finally:
            self._reserve.unlink(missing_ok=True)
            lock.release()

    def _end(self, status: str, error: str | None) -> None:
        before_resume = self._stored_result().get("peak_memory_mb") or 0
        peak = max(before_resume, machine.peak_memory_mb())
        self.update(status=status, error=error, peak_memory_mb=peak)

    def _is_alive(self) -> bool:
        if not self._lock.exists():
            return False
        try:
            with FileLock(self._lock, timeout=0):
                return False
        except OSError:  # held, or not ours to test: the stored status stands
            return True

    def _checksums(self) -> dict[str, str | None]:
        return self.result.get("checksums") or {}

    def _upgraded(self, result: dict[str, Any]) -> dict[str, Any]:
        history = []
        with suppress(UserError):  # scoring does not need it
            history = self.history
        try:
            return migration.upgraded(result, self.config, history)
        except (AttributeError, KeyError, TypeError) as error:
            raise UserError(f"{self.path / RESULT} is incomplete ({error!r})") from error

    def _write_result(self, result: dict[str, Any]) -> None:
        try:
            write_json(self.path / RESULT, result, durable=True)
        except OSError as error:
            if error.errno not in _DISK_FULL:
                raise
            self._reserve.unlink(missing_ok=True)
            write_json(self.path / RESULT, result, durable=True)

    def _stored_result(self) -> dict[str, Any]:
        result = self._read(RESULT, json.loads, dict)
        stored = result.get("format")
        if isinstance(stored, int) and stored > FORMAT:
            raise UserError(
                f"{self.path} has run format {stored}, and this ctrbench reads up to {FORMAT}; "
                "upgrade ctrbench"
            )
        if not isinstance(stored, int) or not isinstance(result.get("status"), str):
            raise UserError(f"{self.path / RESULT} is not the result of a ctrbench run")
        return result

    def _read(self, name: str, parse: Callable[[bytes], Any], kind: type) -> Any:
        file = self.path / name
        try:
            content = parse(file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            cause = f"has no {name}" if self.path.exists() else "does not exist"
            raise UserError(f"{self.path} {cause}; name the folder of one run") from None
        except OSError as error:
            raise UserError(f"cannot read {file}: {error.strerror}") from error
        except (ValueError, yaml.YAMLError):
            content = None
        if not isinstance(content, kind):
            raise UserError(f"{file} is cut short or damaged; copy it again or repeat the run")
        return content


def _outcome(error: BaseException) -> tuple[str, str]:
    if not isinstance(error, Exception):
        return "interrupted", "stopped by Ctrl-C or a signal"
    status = "diverged" if isinstance(error, Diverged) else "failed"
    explained = isinstance(error, UserError | RunError)
    return status, str(error) if explained else f"{type(error).__name__}: {error}"


def _strict(content: Any) -> Any:
    """Plain JSON values: NumPy's numbers become Python's, NaN and infinity null."""
    text = json.dumps(content, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    return json.loads(text, parse_constant=lambda _: None)


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new
