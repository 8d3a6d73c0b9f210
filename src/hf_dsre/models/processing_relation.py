"""From bags of text to the tensors that every model reads."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from transformers import BatchFeature, PreTrainedTokenizerFast, ProcessorMixin

from .bags import EncodedBags, blocks
from .errors import InputError, damage_as_input_error
from .mentions import Located, locate_bag
from .modeling_relation import RelationPreTrainedModel
from .parses import NO_GOVERNOR, parse_texts, token_governors
from .pipeline_relation import RelationExtractionPipeline
from .sharing import SharedWhole
from .token_layout import Layout, crop, fit, frame, leading_names, mark_mentions, merge_mentions
from .tokenization import MENTION_WORDS, TokenReader
from .windows import Passage, Window, windows_of

logger = logging.getLogger(__name__)

_CHARACTERS_AT_ONCE, _SENTENCES_AT_ONCE = 1 << 20, 4096

Bag = Mapping[str, Any]  # as a caller writes it: head, tail, sentences, and perhaps ids and relations


class RelationProcessor(SharedWhole, ProcessorMixin):
    """Turns bags into a batch of flat tokens. It is also the `data_collator` for `transformers.Trainer`.

    Args:
        tokenizer: a tokenizer backed by the `tokenizers` library.
        relations: the model's relations, in the order of its logits.
        na_label: the one of them that means "no relation".
        max_length: tokens in a sentence. A longer one keeps the parts around its two mentions.
        context: tokens kept before the first mention and after the last; all, if None.
        entity_tokens: None keeps a mention's words. Otherwise each mention is one token, and one that is not in
            the vocabulary is built from its "words" or is "unknown".
        marker_ids: the ids put before and after the head, and before and after the tail.
        prefix_ids: the ids that open each sentence.
        suffix_ids: the ids that close it.
        separator_id: if given, the two names come before the sentence, each followed by this id.
        names_only: read the two names and nothing else, as a control.
        reads_parses: give each token's governor, from its bag's `parses`.
        parser: the spaCy pipeline that parses the sentences that come without.

    Example:
        >>> processor([{"head": "Oslo", "tail": "Norway", "sentences": ["Oslo is in Norway."]}], return_tensors="pt")
    """

    _auto_class = "AutoProcessor"

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerFast,
        relations: Sequence[str] = (),
        na_label: str | None = None,
        max_length: int = 120,
        context: int | None = None,
        entity_tokens: str | None = None,
        marker_ids: Sequence[int] = (),
        prefix_ids: Sequence[int] = (),
        suffix_ids: Sequence[int] = (),
        names_only: bool = False,
        separator_id: int | None = None,
        reads_parses: bool = False,
        parser: str | None = None,
    ) -> None:
        super().__init__(tokenizer)
        self.relations, self.na_label = list(relations), na_label
        self.max_length, self.context = max_length, context
        self.entity_tokens, self.names_only, self.separator_id = entity_tokens, names_only, separator_id
        self.reads_parses, self.parser = reads_parses, parser
        self.marker_ids, self.prefix_ids, self.suffix_ids = list(marker_ids), list(prefix_ids), list(suffix_ids)
        self._reader = TokenReader(tokenizer, compose_entities=entity_tokens == "words")

    @classmethod
    def from_pretrained(cls, name_or_path: str | PathLike[str], *args: Any, **kwargs: Any) -> Self:
        with damage_as_input_error(name_or_path):
            return super().from_pretrained(name_or_path, *args, **kwargs)

    def pipeline(self, model: RelationPreTrainedModel, **kwargs: Any) -> RelationExtractionPipeline:
        """The pipeline for this processor and its model, for users who load both without the package."""
        return RelationExtractionPipeline(model, self, **kwargs)

    def __call__(self, bags: Bag | Iterable[Bag], return_tensors: str = "pt") -> BatchFeature:
        """Encode a bag or a list of bags. Bags with `relations` give `labels`, and with `prior_mean` give priors."""
        bags = [bags] if isinstance(bags, Mapping | str) else list(bags)
        if not bags:
            raise InputError("The processor needs at least one bag.")
        batch = self.encode_bags(map(locate_bag, bags)).tensors()
        if all("relations" in bag for bag in bags):
            batch["labels"] = torch.from_numpy(self.encode_labels([bag["relations"] for bag in bags])).float()
        if all("prior_mean" in bag for bag in bags):
            batch["prior_means"] = torch.tensor(np.array([bag["prior_mean"] for bag in bags]), dtype=torch.float)
        return BatchFeature(batch, tensor_type=return_tensors)

    def encode_labels(self, relations: Sequence[Sequence[str]]) -> np.ndarray:
        """(bags, relations) multi-hot. A bag with no relation is NA."""
        columns = {name: index for index, name in enumerate(self.relations)}
        labels = np.zeros((len(relations), len(columns)), dtype=bool)
        for row, names in enumerate(relations):
            facts = [name for name in ([names] if isinstance(names, str) else names) if name != self.na_label]
            for name in facts or [str(self.na_label)]:
                if name not in columns:
                    raise InputError(f"The model has no {f'relation {name!r}' if facts else 'NA label'}.")
                labels[row, columns[name]] = True
        return labels

    def encode_bags(self, bags: Iterable[Sequence[Located]], max_length: int | None = None) -> EncodedBags:
        """Encode bags whose mentions are known."""
        limit = min(max_length or self.max_length, self.max_length) - len(self.prefix_ids) - len(self.suffix_ids)
        groups = blocks(self._with_parses(bags) if self.reads_parses else bags, len, _SENTENCES_AT_ONCE)
        return EncodedBags.joined([self._encode(group, limit) for group in groups] or [self._encode([], limit)])

    def _encode(self, bags: list[Sequence[Located]], limit: int) -> EncodedBags:
        sentences = [sentence for bag in bags for sentence in bag]
        whole = self._read(sentences)
        layout, shortened = self._arranged(whole, limit)
        layout = frame(layout, self.prefix_ids, self.suffix_ids)
        return EncodedBags(
            input_ids=layout.ids,
            lengths=layout.lengths,
            spans=layout.spans.astype(np.int32),
            mention_ids=self._mention_ids(sentences) if self.entity_tokens else None,
            bag_sizes=np.fromiter(map(len, bags), np.int64),
            shortened=shortened,
            governors=self._governors(sentences, whole, limit) if self.reads_parses else None,
        )

    def _read(self, sentences: list[Located]) -> Layout:
        if self.names_only:
            sentences = list(map(_names_alone, sentences))
        edges = chain.from_iterable((*sentence.head, *sentence.tail) for sentence in sentences)
        spans = np.fromiter(edges, int).reshape(-1, 2, 2)
        return self._reader.sentences([sentence.text for sentence in sentences], spans)

    def _arranged(self, layout: Layout, limit: int) -> tuple[Layout, int]:
        """As the model reads it, and how many sentences were too long."""
        if self.context is not None:
            layout = crop(layout, self.context)
        if self.entity_tokens:
            layout = merge_mentions(layout, self._reader.unk_id)
        elif self.marker_ids:
            layout = mark_mentions(layout, self.marker_ids)
        if self.separator_id is None:
            return fit(layout, np.full_like(layout.lengths, limit)), int((layout.lengths > limit).sum())
        names, counts = leading_names(layout, self.separator_id, limit)
        return fit(layout, limit - counts).after(names, counts), int((layout.lengths > limit - counts).sum())

    def _mention_ids(self, sentences: list[Located]) -> np.ndarray:
        names = [sentence.text[start:end] for sentence in sentences for start, end in (sentence.head, sentence.tail)]
        ids = np.fromiter(chain.from_iterable(self._reader.entities.of(names)), np.int32)
        return ids.reshape(-1, 2, MENTION_WORDS)

    def _with_parses(self, bags: Iterable[Sequence[Located]]) -> list[list[Located]]:
        bags = list(bags)
        unparsed = [sentence.text for bag in bags for sentence in bag if not sentence.parse]
        if unparsed and not self.parser:
            logger.warning(f"{len(unparsed):,} sentences have no parse, which this model was trained to read.")
        parses = parse_texts(self.parser, unparsed) if unparsed and self.parser else {}
        return [[each._replace(parse=each.parse or parses.get(each.text, ())) for each in bag] for bag in bags]

    def _governors(self, sentences: list[Located], whole: Layout, limit: int) -> np.ndarray:
        """The tokens' places go through the same cuts as their ids did."""
        places, _ = self._arranged(replace(whole, ids=whole.positions), limit)
        governors: list[int] = []
        for sentence, kept in zip(sentences, np.split(places.ids, places.starts[1:]), strict=False):
            starts = self._reader.token_starts(sentence.text, sentence.head, sentence.tail)
            own = token_governors(() if self.names_only else sentence.parse, starts, kept.tolist())
            governors += [NO_GOVERNOR] * len(self.prefix_ids) + own
        return np.array(governors, np.int32)

    def windows(self, passages: Iterable[tuple[int, Passage]]) -> Iterator[list[Window]]:
        """For `reader`: those of each numbered passage. One longer than `max_length` gives several, which overlap."""
        if self.names_only:
            passages = ((number, passage.names_alone()) for number, passage in passages)
        framing = self.prefix_ids, self.suffix_ids
        for block in blocks(passages, lambda numbered: len(numbered[1].text), _CHARACTERS_AT_ONCE):
            texts = [passage.text.encode(errors="replace").decode() for _, passage in block]  # lone surrogates
            encodings = self._reader.backend.encode_batch(texts, add_special_tokens=False)
            for (number, passage), encoding in zip(block, encodings, strict=True):
                yield list(windows_of(passage, number, encoding, self.max_length, framing))

    def encode_passages(self, passages: Iterable[tuple[int, Passage]]) -> list[Window]:
        """The windows that mention two entities."""
        return [window for own in self.windows(passages) for window in own if window.has_pair]


def _names_alone(sentence: Located) -> Located:
    head, tail = (sentence.text[start:end] for start, end in (sentence.head, sentence.tail))
    return Located(head + tail, (0, len(head)), (len(head), len(head) + len(tail)))
