"""Uploading to the Hub: in one commit, and privately unless the user says otherwise."""

import hashlib
import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo, CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, ModelCard

from .errors import InputError
from .source import Source

WEIGHTS, CARD = "model.safetensors", "README.md"

_PLAIN_CARD = """---
library_name: transformers
tags: [relation-extraction, distant-supervision, hf-dsre]
---

A relation extraction model for `hf_dsre`. These weights have not been evaluated.

```python
import hf_dsre
from transformers import pipeline

model_id = "."
extractor = pipeline("relation-extraction", model=model_id)
```
"""


def upload(
    files: Mapping[str, Path | None],
    repo_id: str,
    repo_type: str = "model",
    private: bool = True,
    token: str | bool | None = None,
    commit_message: str | None = None,
    revision: str | None = None,
    **commit: Any,
) -> CommitInfo:
    """Give the repository these files, remove those that are None, and point the card's examples at it."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, repo_type=repo_type, private=private, exist_ok=True).repo_id
    if private and not api.repo_info(repo_id, repo_type=repo_type).private:
        raise InputError(f"{repo_id} exists and is public. Pass private=False to publish there.")
    if revision and not revision.startswith("refs/pr/") and not commit.get("create_pr"):
        api.create_branch(repo_id, branch=revision, repo_type=repo_type, exist_ok=True)
    contents: dict[str, Path | bytes] = {name: path for name, path in sorted(files.items()) if path}
    if card := files.get(CARD):
        example = f"model_id = {json.dumps(repo_id)}"
        contents[CARD] = re.sub(r'(?m)^model_id = ".*$', example, card.read_text(encoding="utf-8")).encode()
    stale = (files.keys() - contents.keys()) & set(api.list_repo_files(repo_id, repo_type=repo_type, revision=revision))
    operations: list[CommitOperation] = [CommitOperationAdd(name, content) for name, content in contents.items()]
    operations += [CommitOperationDelete(name) for name in sorted(stale)]
    message = commit_message or "Upload with hf_dsre"
    return api.create_commit(
        repo_id, operations, commit_message=message, repo_type=repo_type, revision=revision, **commit
    )


class SharedWhole:
    """`push_to_hub` for models, processors and pipelines."""

    def push_to_hub(
        self: Any,
        repo_id: str,
        *,
        private: bool | None = None,
        tags: Sequence[str] = (),
        max_shard_size: object = None,
        **options: Any,
    ) -> CommitInfo:
        """A model or a pipeline goes with its processor and its card. A new repository is private by default.

        `token`, `commit_message`, `commit_description`, `revision`, `create_pr` and `tags` are as in transformers.
        The weights are always one file.
        """
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            self.save_pretrained(folder)
            if (folder / WEIGHTS).exists():
                source = getattr(self, "model", self).source
                source = replace(source, token=source.token or options.get("token"))
                _add_processor(folder, source)
                add_card(folder, source)
            _add_tags(
                folder / CARD,
                [*(getattr(self, "model_tags", None) or ()), *([tags] if isinstance(tags, str) else tags or ())],
            )
            files = {file.name: file for file in folder.iterdir()}
            return upload(files, repo_id, private=private is not False, **options)


def _add_tags(path: Path, tags: list[str]) -> None:
    if tags:
        card = ModelCard(path.read_text(encoding="utf-8") if path.exists() else _PLAIN_CARD)
        card.data["tags"] = list(dict.fromkeys([*(card.data.get("tags") or ()), *tags]))
        card.save(path)


def _add_processor(folder: Path, source: Source) -> None:
    if not (folder / "processor_config.json").exists() and source.file("processor_config.json"):
        remote = not __name__.startswith("hf_dsre.")  # this very code was loaded on trust
        source.processor(trust_remote_code=remote).save_pretrained(folder)


def add_card(folder: Path, source: Source) -> None:
    """For a copy of the model at `source`."""
    card = Path(path).read_text(encoding="utf-8") if (path := source.file(CARD)) else ""
    with (folder / WEIGHTS).open("rb") as file:
        # A card's results hold only for the weights that it names.
        is_current = hashlib.file_digest(file, "sha256").hexdigest() in card
    (folder / CARD).write_text(card if is_current else _PLAIN_CARD, encoding="utf-8")
