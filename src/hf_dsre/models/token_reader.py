"""Token ids for sentences and entity names."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from tokenizers import Tokenizer

from .mentions import Span
from .token_layout import Layout
from .tokenization import entry_key

MENTION_WORDS = 8  # an unseen entity's vector is the mean of at most this many words
_MAX_CACHED = 500_000


class _Memo(dict):
    """Remembers a function's results. Most words repeat, and a look-up is a hundred times cheaper than tokenising."""

    def __init__(self, function: Callable[[str], list[int]]) -> None:
        self.function = function

    def __missing__(self, text: str) -> list[int]:
        if len(self) >= _MAX_CACHED:
            self.clear()
        self[text] = ids = self.function(text.encode(errors="replace").decode())  # lone surrogates
        return ids


class TokenReader:
    """Tokenises text between spaces and mention edges, so that no token crosses either."""

    def __init__(self, tokenizer: Any, compose_entities: bool) -> None:
        self.backend: Tokenizer = tokenizer.backend_tokenizer
        self.backend.encode_special_tokens = True  # "[SEP]" in a user's text is text
        self.backend.no_padding()
        self.backend.no_truncation()
        self.pad_id, self.unk_id = tokenizer.pad_token_id, tokenizer.unk_token_id
        self.compose_entities = compose_entities
        self.words, self.entities = _Memo(self._word), _Memo(self._entity)

    def __deepcopy__(self, memo: Any) -> "TokenReader":
        return self  # transformers copies a processor's attributes each time it prints or saves it

    def _word(self, word: str) -> list[int]:
        return self.backend.encode(" " + word, add_special_tokens=False).ids

    def _entity(self, name: str) -> list[int]:
        own = self.backend.token_to_id(entry_key(self.backend, name))
        ids = [own] if own not in (None, self.pad_id) else []
        if not ids and self.compose_entities:
            ids = [index for word in name.split() for index in self.words[word] if index != self.unk_id]
        return ((ids or [self.unk_id]) + [self.pad_id] * MENTION_WORDS)[:MENTION_WORDS]

    def sentence(self, text: str, head: Span, tail: Span) -> Layout:
        ids: list[int] = []
        token_at: dict[int, int] = {}
        done, look_up = 0, self.words.__getitem__
        for edge in sorted({*head, *tail}):
            ids += chain.from_iterable(map(look_up, text[done:edge].split()))
            # A mention of nothing but characters that the tokenizer drops still needs a token.
            if (edge == head[1] and token_at[head[0]] == len(ids)) or (
                edge == tail[1] and token_at[tail[0]] == len(ids)
            ):
                ids.append(self.unk_id)
            token_at[edge], done = len(ids), edge
        ids += chain.from_iterable(map(look_up, text[done:].split()))
        return ids, [token_at[head[0]], token_at[head[1]], token_at[tail[0]], token_at[tail[1]]]
