"""The BARS benchmark's files, fetched and checked against their published MD5 sums."""

import logging
import shutil
import sys
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pooch

from ctrbench.errors import RunError, UserError

log = logging.getLogger(__name__)
_FILES = ("train.csv", "valid.csv", "test.csv")


@dataclass(frozen=True)
class Source:
    url: str  # of a zip archive
    md5: tuple[str, ...]  # of the training, validation and test files in it


def _bars(title: str, *md5: str) -> Source:
    return Source(f"https://huggingface.co/datasets/reczoo/{title}/resolve/main/{title}.zip", md5)


SOURCES = {
    "criteo_x4": _bars(
        "Criteo_x4",
        "4a53bb7cbc0e4ee25f9d6a73ed824b1a",
        "fba5428b22895016e790e2dec623cb56",
        "cfc37da0d75c4d2d8778e76997df2976",
    ),
    "criteo_x1": _bars(
        "Criteo_x1",
        "30b89c1c7213013b92df52ec44f52dc5",
        "f73c71fb3c4f66b6ebdfa032646bea72",
        "2c48b26e84c04a69b948082edae46f8c",
    ),
    "avazu_x4": _bars(
        "Avazu_x4",
        "de3a27264cdabf66adf09df82328ccaa",
        "33232931d84d6452d3f956e936cab2c9",
        "3ebb774a9ca74d05919b84a3d402986d",
    ),
    "frappe_x1": _bars(
        "Frappe_x1",
        "ba7306e6c4fc19dd2cd84f2f0596d158",
        "88d51bf2173505436d3a8f78f2a59da8",
        "3470f6d32713dc5f7715f198ca7c612a",
    ),
    "movielenslatest_x1": _bars(
        "MovielensLatest_x1",
        "efc8bceeaa0e895d566470fc99f3f271",
        "e1930223a5026e910ed5a48687de8af1",
        "54e8c6baff2e059fe067fb9b69e692d0",
    ),
}
_BY_HAND = {
    "criteo": "kaggle.com/c/criteo-display-ad-challenge and save it as data/criteo/train.txt",
    "avazu": "kaggle.com/c/avazu-ctr-prediction and save it as data/avazu/train.csv",
}


def download(name: str, folder: str | Path = "data") -> Path:
    """Put a set's files in `folder`/`name`, all or none, and give that path. None is replaced."""
    name = name.lower()
    if name in _BY_HAND:
        raise UserError(
            f"the raw {name} log cannot be fetched for you: get it from {_BY_HAND[name]}, or "
            f"download {name}_x4, which has the same rows"
        )
    if name not in SOURCES:
        raise UserError(
            f"there is no data set {name!r} to download; use one of {', '.join(SOURCES)}"
        )
    source, target = SOURCES[name], Path(folder) / name
    sums = dict(zip(_FILES, source.md5, strict=True))
    try:
        absent = {file: md5 for file, md5 in sums.items() if not (target / file).exists()}
        for file in sums.keys() - absent.keys():
            if pooch.file_hash(str(target / file), "md5") != sums[file]:
                raise UserError(f"{target / file} is not {name}'s {file}; move it away first")
        if absent:
            _fetch(source.url, absent, target)
    except (OSError, zipfile.BadZipFile, zlib.error) as error:  # requests' errors are OSErrors
        raise RunError(f"could not download {name} from {source.url}: {error}") from None
    return target


def _fetch(url: str, sums: dict[str, str], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel(logging.WARNING)  # it would advise recording the archive's hash
    log.info("Downloading %s", url)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=target.parent) as draft:
        downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 20)
        with zipfile.ZipFile(pooch.retrieve(url, None, "zip", draft, None, downloader)) as archive:
            members = {PurePosixPath(member).name: member for member in archive.namelist()}
            for file, md5 in sums.items():
                if file not in members:
                    raise RunError(f"{url} holds no {file}; nothing was saved")
                with archive.open(members[file]) as packed, Path(draft, file).open("wb") as plain:
                    shutil.copyfileobj(packed, plain)
                if pooch.file_hash(str(Path(draft, file)), "md5") != md5:
                    raise RunError(f"{file} from {url} has the wrong checksum; nothing was saved")
        target.mkdir(exist_ok=True)
        for file in sums:
            Path(draft, file).rename(target / file)
