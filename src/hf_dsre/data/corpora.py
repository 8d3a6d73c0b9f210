"""The standard corpora, by name. They are downloaded from their makers once."""

import os
import shutil
import urllib.request
import zipfile
from dataclasses import dataclass, replace
from http.client import HTTPException
from pathlib import Path

from tqdm.auto import tqdm

from ..files.locations import cache_dir, is_local
from ..files.writing import staged_file, staged_folder

_OPENNRE = "https://thunlp.oss-cn-qingdao.aliyuncs.com/opennre/benchmark"
_NYT_570K = "https://github.com/ZhixiuYe/Intra-Bag-and-Inter-Bag-Attentions/raw/master/NYT_data"


@dataclass(frozen=True)
class Corpus:
    address: str
    files: tuple[str, ...]
    archive: str | None = None  # the zip file that holds them, if they are not served one by one
    unmapped_are_na: bool = False
    unused_labels: tuple[str, ...] = ()  # in the label map, and not in the papers


def _opennre(name: str, *splits: str) -> Corpus:
    return Corpus(f"{_OPENNRE}/{name}", (*(f"{name}_{split}.txt" for split in splits), f"{name}_rel2id.json"))


# OpenNRE's map has 58 labels. The papers use the other 53.
_NOT_IN_NYT10 = (
    "/business/company/industry",
    "/business/company_shareholder/major_shareholder_of",
    "/people/ethnicity/includes_groups",
    "/people/ethnicity/people",
    "/sports/sports_team_location/teams",
)
CORPORA = {
    "nyt10": replace(_opennre("nyt10", "train", "test"), unmapped_are_na=True, unused_labels=_NOT_IN_NYT10),
    "nyt10-570k": Corpus(_NYT_570K, ("train.txt", "test.txt", "relation2id.txt"), "NYT_data.zip", True),
    "nyt10m": _opennre("nyt10m", "train", "val", "test"),
    "wiki20m": _opennre("wiki20m", "train", "val", "test"),
    "wikidistant": _opennre("wiki_distant", "train", "val", "test"),
}


def corpus_name(data: object) -> str | None:
    """The standard corpus that `data` stands for. A file or a folder of the same name is the user's own."""
    data = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    return data if isinstance(data, str) and data in CORPORA and not is_local(data) else None


def fetch_corpus(name: str) -> Path:
    """The folder that holds the corpus. `HF_DSRE_MIRROR` names a server that has the files under `NAME/`."""
    corpus, folder = CORPORA[name], cache_dir() / "corpora" / name
    address = f"{mirror.rstrip('/')}/{name}" if (mirror := os.environ.get("HF_DSRE_MIRROR")) else corpus.address
    missing = [file for file in corpus.files if not (folder / file).exists()]
    try:
        if missing and corpus.archive:
            if not (folder / corpus.archive).exists():
                _download(f"{address}/{corpus.archive}", folder / corpus.archive)
            _unpack(folder / corpus.archive, missing)
        else:
            for file in missing:
                _download(f"{address}/{file}", folder / file)
    except (OSError, HTTPException, zipfile.BadZipFile) as error:
        wanted = corpus.archive or ", ".join(file for file in missing if not (folder / file).exists())
        raise OSError(
            f"Could not download {name} ({error}). Get {wanted} from {address}/ and put it in {folder}."
        ) from None
    return folder


def _download(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=60) as response, staged_file(path) as staged:
        if response.headers.get_content_type() == "text/html":
            raise OSError("the server sent a web page")
        size = response.length
        with staged.open("wb") as file, tqdm.wrapattr(response, "read", size, desc=path.name, disable=None) as source:
            shutil.copyfileobj(source, file)
        if size is not None and staged.stat().st_size != size:
            raise OSError(f"got {staged.stat().st_size:,} of {size:,} bytes")


def _unpack(path: Path, files: list[str]) -> None:
    try:
        with zipfile.ZipFile(path) as archive, staged_folder(path.parent) as staging:
            members = {Path(member).name: member for member in archive.namelist()}
            for file in files:
                if file not in members:
                    raise OSError(f"{path.name} lacks {file}")
                with archive.open(members[file]) as source, (staging / file).open("wb") as target:
                    shutil.copyfileobj(source, target)
    except zipfile.BadZipFile:
        path.unlink()
        raise
