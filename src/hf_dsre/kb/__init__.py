"""Knowledge bases: triples, TransE, and the priors that they give to pairs."""

from .embeddings import KbEmbeddings, embed_kb
from .transe import TransESettings
from .triples import Triples, read_triples

__all__ = ["KbEmbeddings", "TransESettings", "Triples", "embed_kb", "read_triples"]
