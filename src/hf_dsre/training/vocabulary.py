"""A word model's vocabulary and its first vectors, from the training text and an optional file of vectors."""

import logging
from collections import Counter

import numpy as np
import pyarrow as pa
import torch
from tokenizers import Tokenizer

from ..data.bag_table import located_bags
from ..models.tokenization import entry_key, word_backend, word_tokenizer
from .settings import TrainingSettings

logger = logging.getLogger(__name__)

# Rarer words without a pretrained vector become the unknown word, which is how that one is learned.
MIN_WORD_COUNT = 2
MAX_UNSEEN_WORDS = 400_000
MIN_VOCABULARY = 64  # the adaptive softmax needs words for all its clusters


def _words(backend: Tokenizer, text: str) -> list[str]:
    return [word for word, _ in backend.pre_tokenizer.pre_tokenize_str(backend.normalizer.normalize_str(text))]


class Vocabulary:
    """The training words by frequency, then the entities' own entries, then the file's other words."""

    def __init__(
        self,
        train: pa.Table,
        settings: TrainingSettings,
        with_entities: bool,
        vectors: tuple[list[str], np.ndarray] | None,
    ) -> None:
        self.backend = word_backend(settings.mask_digits)
        chunks: Counter[str] = Counter()
        names: Counter[str] = Counter()
        for bag in located_bags(train):
            for sentence in bag:
                chunks.update(sentence.text.split())
            names.update({text[start:end] for text, head, tail, *_ in bag for start, end in (head, tail)})
        counts: Counter[str] = Counter()
        for chunk, count in chunks.items():
            for word in _words(self.backend, chunk):
                counts[word] += count

        self.pretrained: dict[str, int] = {}
        self.vectors = None if vectors is None else vectors[1]
        for row, word in enumerate(vectors[0] if vectors else ()):
            self.pretrained.setdefault(entry_key(self.backend, word), row)
        if vectors:
            covered = sum(count for word, count in counts.items() if word in self.pretrained) / counts.total()
            logger.info(f"The word vectors cover {covered:.1%} of the training text.")

        words = [word for word, count in counts.most_common() if count >= MIN_WORD_COUNT or word in self.pretrained]
        self.entities: dict[str, str] = {}
        if with_entities and settings.min_entity_count:
            frequent = sorted(name for name, count in names.items() if count >= settings.min_entity_count)
            self.entities = {entry_key(self.backend, name): name for name in frequent}
        unseen = [] if settings.max_vocabulary else list(self.pretrained)[:MAX_UNSEEN_WORDS]
        fillers = [f"<unused{number}>" for number in range(MIN_VOCABULARY - len(words[: settings.max_vocabulary]))]
        entries = [*words[: settings.max_vocabulary], *self.entities, *unseen, *fillers]
        self.tokenizer = word_tokenizer(self.backend, filter(None, entries))

    @torch.no_grad()
    def fill(self, table: torch.Tensor) -> None:
        """Copy in the pretrained vectors. An entity without one starts as the mean of its words."""
        ids = self.backend.get_vocab()
        if self.vectors is not None:
            rows = np.array([(ids[word], row) for word, row in self.pretrained.items() if word in ids]).reshape(-1, 2)
            table[rows[:, 0]] = torch.from_numpy(self.vectors[rows[:, 1]])
        parts = {
            ids[key]: known
            for key, name in self.entities.items()
            if key in ids
            and key not in self.pretrained
            and (known := [ids[word] for word in _words(self.backend, name) if word in ids])
        }
        if parts:
            flat = torch.tensor([index for known in parts.values() for index in known])
            starts = torch.tensor([0, *map(len, parts.values())]).cumsum(0)[:-1]
            table[list(parts)] = torch.nn.functional.embedding_bag(flat, table, starts, mode="mean")
