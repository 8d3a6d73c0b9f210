"""How `reader` finds mentions and their types: a tag for each token, from the states that it reads pairs from."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .bags import ranges
from .embeddings import Table
from .kernels import Linear
from .windows import CAPITAL, DIGIT, INSIDE_WORD, OPENS_SENTENCE, SHAPES, Passage, Tokens

OUTSIDE, BEGINS, CONTINUES = TAGS = range(3)
SIZE = 128
NEIGHBOURS = 2  # on each side. The end and the start token between two windows keep them out of each other's sight.
COMPLETENESS = 0.9  # the chance that a list has a mention that nothing in its shape gives away
LEAST_CHANCE = 0.4  # of being in a mention. A doubtful one is kept, and lowers its facts' scores.


class MentionTagger(nn.Module):
    def __init__(self, token_size: int, type_count: int) -> None:
        super().__init__()
        self.tokens = Linear(token_size, SIZE)
        self.shapes = Table(SHAPES, SIZE, 0.5)
        self.around = Linear((2 * NEIGHBOURS + 1) * SIZE, SIZE)
        self.tags = Linear(SIZE, len(TAGS) + type_count)

    def forward(self, states: Tensor, shapes: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probabilities of each token's tags, and of its types."""
        own = F.gelu(self.tokens(states) + self.shapes(shapes)) * (shapes > 0)[:, None]
        around = F.pad(own, (0, 0, NEIGHBOURS, NEIGHBOURS)).unfold(0, 2 * NEIGHBOURS + 1, 1).flatten(1)
        tags, types = self.tags(own + F.gelu(self.around(around))).float().tensor_split([len(TAGS)], 1)
        return tags.log_softmax(1), types.log_softmax(1)


def tagging_loss(tags: Tensor, types: Tensor, tag_chances: Tensor, token_types: Tensor) -> Tensor:
    """Summed over the tokens. `tag_chances` is the chance of what was matched there, given each true tag."""
    of_tags = -torch.logsumexp(tags + tag_chances.clamp(min=1e-30).log(), 1)
    return of_tags.sum() + F.nll_loss(types, token_types, ignore_index=-1, reduction="sum")


def _looks_like_a_name(tokens: Tokens) -> np.ndarray:
    """Each token of a word that has a digit, or a capital that no sentence's start explains."""
    opens_word = tokens.shapes & INSIDE_WORD == 0
    first_shapes = tokens.shapes[opens_word][np.cumsum(opens_word) - 1]
    return (first_shapes & (CAPITAL | OPENS_SENTENCE) == CAPITAL) | (first_shapes & DIGIT > 0)


def _covered(passage: Passage, tokens: Tokens) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tokens in mentions, the mention of each, and the first token of each mention."""
    starts, ends = tokens.places(passage.spans).T
    return ranges(starts, ends - starts), np.repeat(np.arange(len(starts)), ends - starts), starts


def listed_share(passages: list[tuple[Passage, Tokens]]) -> float:
    """Of the words that look like names, the share that was matched."""
    alike = [_looks_like_a_name(tokens) for _, tokens in passages]
    matched = sum(int(own[_covered(*both)[0]].sum()) for own, both in zip(alike, passages, strict=True))
    return min(COMPLETENESS, (matched + 1) / (sum(int(own.sum()) for own in alike) + 1))


def tag_targets(passage: Passage, tokens: Tokens, types: np.ndarray, listed: float) -> tuple[np.ndarray, np.ndarray]:
    """`tag_chances` and `token_types` for the loss. A name that the list lacks is unlabelled, and not outside."""
    is_alike, (covered, owners, firsts) = _looks_like_a_name(tokens), _covered(passage, tokens)
    chances = np.ones((len(is_alike), len(TAGS)), np.float32)
    chances[:, BEGINS:] = 1 - np.where(is_alike, listed, COMPLETENESS)[:, None]
    is_alike[covered] = False
    chances[covered] = 0, 0, 1
    chances[firsts] = 0, 1, 0
    chances[firsts, CONTINUES] = (1 - listed) * is_alike[firsts - 1]  # "School" may end a name that the list lacks
    token_types = np.full(len(is_alike), -1)
    token_types[covered] = types[owners]
    return chances, token_types


class Tagged(NamedTuple):
    """What the tagger makes of each of a passage's tokens."""

    tokens: Tokens
    tags: np.ndarray  # probabilities
    types: np.ndarray  # log-probabilities

    def mentions(self) -> tuple[np.ndarray, np.ndarray]:
        """Their spans, which are whole words of one sentence, and the chance that each is right."""
        words = np.flatnonzero(self.tokens.shapes & INSIDE_WORD == 0)
        word_ends = np.r_[words[1:], len(self.tags)]
        inside = 1 - np.add.reduceat(self.tags[:, OUTSIDE], words) / (word_ends - words)
        continues = self.tags[words, CONTINUES] / (self.tags[words, BEGINS:].sum(1) + 1e-9)
        is_inside, may_continue = inside >= LEAST_CHANCE, self.tokens.shapes[words] & OPENS_SENTENCE == 0
        follows = np.r_[False, is_inside[:-1]] & may_continue
        is_joined = is_inside & follows & (continues > 0.5)
        firsts, lasts = np.flatnonzero(is_inside & ~is_joined), np.flatnonzero(is_inside & ~np.r_[is_joined[1:], False])
        if not len(firsts):
            return np.zeros((0, 2), int), np.zeros(0)
        # A mention is as sure as its weakest word, and as its two edges.
        joining = inside * continues * may_continue
        of_words = np.where(is_joined, joining, np.where(is_inside, inside * (1 - continues * follows), 1))
        sureness = np.minimum(np.minimum.reduceat(of_words, firsts), 1 - np.r_[joining[1:], 0][lasts])
        spans = np.stack([self.tokens.spans[words[firsts], 0], self.tokens.spans[word_ends[lasts] - 1, 1]], 1)
        return spans, sureness

    def means(self, values: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """Of `tags` or `types`, over the tokens of each span of characters."""
        starts, ends = self.tokens.places(spans).T
        sums = np.concatenate([np.zeros((1, values.shape[1])), values.cumsum(0, float)])
        return (sums[ends] - sums[starts]) / (ends - starts)[:, None]
