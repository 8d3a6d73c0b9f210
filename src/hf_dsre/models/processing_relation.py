"""From bags of text to the tensors that every model reads."""

import logging
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from transformers import BatchFeature, PreTrainedTokenizerFast, ProcessorMixin

from .bags import EncodedBags, blocks
from .errors import InputError, damage_as_input_error
from .mentions import Located, Span, locate_bag
from .modeling_relation import RelationPreTrainedModel
from .parses import NO_GOVERNOR, Parse, parse_texts, token_governors
from .pipeline_relation import RelationExtractionPipeline
from .sharing import SharedWhole
from .token_layout import Layout, crop, fit, leading_names, mark_mentions, merge_mentions
from .tokenization import MENTION_WORDS, TokenReader
from .windows import Passage, Window, windows_of

logger = logging.getLogger(__name__)

_CHARACTERS_AT_ONCE = 1 << 20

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
        tokens, lengths, all_spans, mentions, governors, sizes = (array("i") for _ in range(6))
        shortened = 0
        for bag in self._with_parses(bags) if self.reads_parses else bags:
            sizes.append(len(bag))
            for text, head, tail, _, parse in bag:
                if self.entity_tokens:
                    mentions.fromlist(self._reader.entities[text[head[0] : head[1]]])
                    mentions.fromlist(self._reader.entities[text[tail[0] : tail[1]]])
                layout = self._lay_out(text, head, tail)
                names = [] if self.separator_id is None else leading_names(layout, self.separator_id, limit)
                if len(layout.ids) > limit - len(names):
                    layout = fit(layout, limit - len(names))
                    shortened += 1
                opening = self.prefix_ids + names
                ids = opening + layout.ids + self.suffix_ids
                tokens.fromlist(ids)
                lengths.append(len(ids))
                all_spans.extend([len(opening) + edge for edge in layout.head + layout.tail])
                if self.reads_parses:
                    governors.fromlist([NO_GOVERNOR] * len(opening) + self._governors(text, head, tail, parse, limit))
        return EncodedBags(
            input_ids=np.asarray(tokens),
            lengths=np.asarray(lengths, dtype=np.int64),
            spans=np.asarray(all_spans).reshape(-1, 2, 2),
            mention_ids=np.asarray(mentions).reshape(-1, 2, MENTION_WORDS) if self.entity_tokens else None,
            bag_sizes=np.asarray(sizes, dtype=np.int64),
            shortened=shortened,
            governors=np.asarray(governors) if self.reads_parses else None,
        )

    def _with_parses(self, bags: Iterable[Sequence[Located]]) -> list[list[Located]]:
        bags = list(bags)
        unparsed = [sentence.text for bag in bags for sentence in bag if not sentence.parse]
        if unparsed and not self.parser:
            logger.warning(f"{len(unparsed):,} sentences have no parse, which this model was trained to read.")
        parses = parse_texts(self.parser, unparsed) if unparsed and self.parser else {}
        return [[each._replace(parse=each.parse or parses.get(each.text, ())) for each in bag] for bag in bags]

    def _governors(self, text: str, head: Span, tail: Span, parse: Parse, limit: int) -> list[int]:
        """The tokens' places go through the same cuts as their ids did."""
        if self.names_only:
            return [NO_GOVERNOR] * len(fit(self._lay_out(text, head, tail), limit).ids)
        starts = self._reader.token_starts(text, head, tail)
        places = self._reader.sentence(text, head, tail)._replace(ids=list(range(len(starts))))
        kept = fit(places if self.context is None else crop(places, self.context), limit).ids
        return token_governors(parse, starts, kept)

    def windows(self, passages: Iterable[tuple[int, Passage]]) -> Iterator[list[Window]]:
        """For `reader`: those of each numbered passage. One longer than `max_length` gives several, which overlap."""
        if self.names_only:
            passages = ((number, passage.names_alone()) for number, passage in passages)
        frame = self.prefix_ids, self.suffix_ids
        for block in blocks(passages, lambda numbered: len(numbered[1].text), _CHARACTERS_AT_ONCE):
            texts = [passage.text.encode(errors="replace").decode() for _, passage in block]  # lone surrogates
            encodings = self._reader.backend.encode_batch(texts, add_special_tokens=False)
            for (number, passage), encoding in zip(block, encodings, strict=True):
                yield list(windows_of(passage, number, encoding, self.max_length, frame))

    def encode_passages(self, passages: Iterable[tuple[int, Passage]]) -> list[Window]:
        """The windows that mention two entities."""
        return [window for own in self.windows(passages) for window in own if window.has_pair]

    def _lay_out(self, text: str, head: Span, tail: Span) -> Layout:
        if self.names_only:
            first, second = text[head[0] : head[1]], text[tail[0] : tail[1]]
            text, head, tail = first + second, (0, len(first)), (len(first), len(first) + len(second))
        layout = self._reader.sentence(text, head, tail)
        if self.context is not None:
            layout = crop(layout, self.context)
        if self.entity_tokens:
            return merge_mentions(layout, self._reader.unk_id)
        return mark_mentions(layout, self.marker_ids) if self.marker_ids else layout
