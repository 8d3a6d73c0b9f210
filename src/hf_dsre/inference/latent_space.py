"""Reading and decoding a trained VAE's latent codes."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel, AutoProcessor

from ..files.opening import PathLike
from ..models.bags import EncodedBags
from ..models.mentions import locate_bag
from ..models.modeling_relation import RelationPreTrainedModel
from ..models.processing_relation import Bag, RelationProcessor
from ..models.scoring import BATCH_TOKENS
from ..runtime.errors import InputError


class LatentSpace:
    """Example:
    >>> space = LatentSpace.from_pretrained(folder)
    >>> codes = space.encode({"head": "Oslo", "tail": "Norway", "sentences": ["Oslo is in Norway."]})
    >>> space.decode(codes)
    """

    def __init__(self, model: RelationPreTrainedModel, processor: RelationProcessor) -> None:
        if not getattr(model, "variational", False):
            raise InputError("Only models trained with vae-normal or vae-kb have a latent space.")
        self.model, self.processor = model.eval(), processor

    @classmethod
    def from_pretrained(cls, name_or_path: PathLike, **kwargs: Any) -> Self:
        return cls(*(auto.from_pretrained(name_or_path, **kwargs) for auto in (AutoModel, AutoProcessor)))

    def encode(self, bags: Bag | Sequence[Bag]) -> Tensor:
        """(sentences, latent): the posterior mean of each sentence of one or several bags."""
        return self.means(self.processor.encode_bags(map(locate_bag, [bags] if isinstance(bags, Mapping) else bags)))

    @torch.no_grad()
    def means(self, bags: EncodedBags) -> Tensor:
        batches = (bags.select(run).tensors(self.model.device) for run in bags.runs(BATCH_TOKENS))
        return torch.cat([self.model(**batch).latent_means for batch in batches])

    @torch.no_grad()
    def decode(self, codes: Tensor, max_length: int = 50) -> list[str]:
        """The greedy sentence for each code."""
        codes = torch.as_tensor(codes).to(self.model.device, self.model.dtype).view(-1, self.model.config.latent_size)
        end = self.model.config.end_token_id
        rows = self.model.decoder.greedy(self.model.words, codes, self.processor.prefix_ids[0], max_length).tolist()
        return [self.processor.tokenizer.decode(row[: [*row, end].index(end)]) for row in rows]

    def reconstruct(self, bags: Bag | Sequence[Bag]) -> list[str]:
        return self.decode(self.encode(bags))

    def sample(self, count: int, prior_mean: Tensor | np.ndarray | float = 0.0, seed: int | None = None) -> list[str]:
        """Sentences for codes drawn from the prior; `prior_mean` may be a pair's head minus tail."""
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        noise = torch.randn(count, self.model.config.latent_size, generator=generator)
        return self.decode(noise + torch.as_tensor(prior_mean, device=noise.device))

    def interpolate(self, first: Tensor, last: Tensor, steps: int = 5) -> list[str]:
        """Sentences for evenly spaced codes from `first` to `last`, both included."""
        return self.decode(torch.lerp(first, last.to(first), torch.linspace(0, 1, steps).to(first)[:, None]))
