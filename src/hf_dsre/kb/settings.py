"""The settings of `embed-kb`."""

from typing import ClassVar

from ..models.settings import Settings, setting


class TransESettings(Settings):
    """The defaults are the VAE paper's."""

    title: ClassVar[str] = "TransE"

    size: int = setting(64, "width of the vectors", least=1)
    epochs: int | None = setting(None, "passes over the triples; by default 30 to 300, more for a smaller KB", least=1)
    margin: float = setting(10.0, "the distance that parts true triples from false ones")
    negatives: int = setting(256, "false triples for each true one", least=1)
    batch_size: int = setting(1024, "triples in a step", least=1)
    learning_rate: float = setting(0.1, "Adagrad's rate")
    seed: int = setting(0, "seeds the vectors and the batches")
