"""t-SNE pictures of a VAE's prior and posterior spaces."""

from collections import Counter
from pathlib import Path

import numpy as np

from ..data.bag_table import located_bags
from ..data.sources import Data, read_bags
from ..files.columns import ColumnNames
from ..files.opening import PathLike
from ..files.writing import refuse_overwrite, staged_file
from ..inference.latent_space import LatentSpace
from ..inference.loading import Model, load_model
from ..kb.priors import entity_vectors, prior_means
from ..kb.settings import TransESettings
from ..kb.sources import Kb, KbSource
from ..runtime.errors import InputError, needs_extra

RELATIONS, PAIRS_PER_RELATION = 10, 200


def plot_latent_space(
    model: Model,
    data: Data,
    kb: Kb,
    output: PathLike,
    split: str = "train",
    seed: int = 0,
    overwrite: bool = False,
    kb_columns: ColumnNames | None = None,
    relation: str | None = None,
) -> None:
    """Draw the pairs of the ten commonest relations twice: at their KB priors, and at their sentences' mean code."""
    with needs_extra("plot", "plot-latent"):
        from matplotlib import colormaps
        from matplotlib.figure import Figure
        from sklearn.manifold import TSNE

    refuse_overwrite([Path(output)], overwrite)
    source = KbSource.required(kb, kb_columns, relation)
    space = LatentSpace(*load_model(model))
    bags = read_bags(data).with_held_out()
    table = bags.split(split)
    embeddings = entity_vectors(source, bags, TransESettings(size=space.model.config.latent_size, seed=seed))
    priors, covered = prior_means(embeddings, table)

    labels = np.array([names[0] if len(names) == 1 else "" for names in table["relations"].to_pylist()], object)
    commonest = [name for name, _ in Counter(labels[covered & (labels != "")]).most_common(RELATIONS)]
    rng = np.random.default_rng(seed)
    groups = [rng.permutation(np.flatnonzero(covered & (labels == name)))[:PAIRS_PER_RELATION] for name in commonest]
    if sum(map(len, groups)) < 5:
        raise InputError(f"The {split} split has too few pairs with one relation and a prior to draw.")
    rows = np.concatenate(groups)
    encoded = space.processor.encode_bags(located_bags(table.take(rows)))
    codes = np.add.reduceat(space.means(encoded).cpu().numpy(), encoded.sentence_starts) / encoded.bag_sizes[:, None]

    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = {"Prior: TransE head minus tail": priors[rows], "Posterior: mean latent code": codes}
    for axes, (title, vectors) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        points = TSNE(perplexity=min(30, (len(rows) - 1) / 3), random_state=seed).fit_transform(vectors)
        dots = [
            axes.scatter(*points[labels[rows] == name].T, s=9, color=colormaps["tab10"](number), linewidths=0)
            for number, name in enumerate(commonest)
        ]
        axes.set(title=title, xticks=[], yticks=[])
    names = [name.replace("$", r"\$") for name in commonest]  # a pair of dollars would be read as a formula
    figure.legend(dots, names, loc="outside lower center", ncols=3, frameon=False, markerscale=2.5)
    with staged_file(Path(output)) as staged:
        figure.savefig(staged, dpi=100)
