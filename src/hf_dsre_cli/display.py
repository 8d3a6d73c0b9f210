"""Results as text for a terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from hf_dsre.evaluation.results import Figures, Metrics, figures, telling_figures, telling_groups

if TYPE_CHECKING:  # no command waits for another's libraries
    from hf_dsre.data.summary import DataSummary
    from hf_dsre.documents.alignment import AlignmentReport, Coverage
    from hf_dsre.training.reproduction import Spread, TableRow


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):  # a user's text must not carry escape codes to the terminal
        return "".join(character if character.isprintable() else " " for character in value)
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[_cell(value) for value in row] for row in (header, *rows)]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in cells)


def metrics(results: dict[str, Metrics]) -> str:
    names = telling_figures(results.values())

    def flat(result: Metrics) -> Figures:
        shown: Figures = {"bags": result["bags"], "facts": result["facts"], "threshold": result["threshold"]}
        shown |= {name: figures(result)[name] for name in names}
        for title, groups in (
            ("sentences kept:", result["sentences_kept"]),
            ("long tail", result.get("long_tail", {})),
        ):
            for part, values in telling_groups(groups, result["relation_count"]).items():
                shown |= {f"{title} {part.replace('_', ' ')}, {name}": value for name, value in values.items()}
        return shown

    columns = [flat(result) for result in results.values()]
    rows = dict.fromkeys(name for column in columns for name in column)
    return table(["", *results], ([name, *(column.get(name) for column in columns)] for name in rows))


def thresholds(result: Metrics) -> str:
    rows = (
        [wanted, *(cut.values() if cut else ("not reached", None, None, None))]
        for wanted, cut in result["thresholds"].items()
    )
    return table(["wanted precision", "threshold", "precision", "recall", "count"], rows)


def relations(result: Metrics) -> str:
    keys = ("facts", "predicted", "precision", "recall", "f1", "average_precision")
    rows = sorted(result["per_relation"].items(), key=lambda item: -item[1]["facts"])
    return table(["relation", *keys], ([name, *map(row.get, keys)] for name, row in rows))


def dataset(summary: "DataSummary") -> str:
    splits = summary["splits"].values()
    keys = ("rows", "repeated", "unlabelled", "bags", "sentences", "facts", "na_bags", "single_sentence_bags")
    rows = [[key.replace("_", " "), *(split.get(key) for split in splits)] for key in keys]
    rows += [[f"bag size, {key}", *(split["bag_size"][key] for split in splits)] for key in ("median", "p99", "max")]
    rows += [[f"skipped: {why}", *(split["skipped"].get(why, 0) for split in splits)] for why in summary["skipped"]]
    lines = [
        table([summary["name"], *summary["splits"]], rows),
        "",
        f"{len(summary['relations'])} labels; the no-relation label is {summary['na_label']!r}.",
        *(
            f"Long tail: {len(names)} relations have {limit.replace('_', ' ')} training sentences."
            for limit, names in summary["long_tail"].items()
        ),
        *(f"{names} share {count:,} pairs." for names, count in summary["shared_pairs"].items()),
        f"Checksum: {summary['checksum']}",
    ]
    return "\n".join(lines)


def _kept(row: "Coverage") -> str:
    if row["kept"]:
        return "yes"
    return "for reader" if row["kept_in_passages"] else "no"


def alignment(report: "AlignmentReport") -> str:
    rows = [
        [
            name,
            row["kb_facts"],
            row["facts"],
            f"{row['coverage']:.0%}",
            row["sentences"],
            row["passage_facts"],
            _kept(row),
        ]
        for name, row in report["relations"].items()
    ]
    header = ["relation", "in the KB", "in a sentence", "coverage", "sentences", "in a passage", "kept"]
    bags = ", ".join(f"{count:,} {name}" for name, count in report["bags"].items())
    return (
        f"{table(header, rows)}\n\n"
        f"{report['documents']:,} documents, {report['sentences']:,} sentences, {report['mentions']:,} mentions, "
        f"{report['pairs']:,} ordered pairs.\nWrote {bags} bags, of which {report['na_bags']:,} are NA, "
        f"and {report['passages']:,} passages."
    )


def reproduction(rows: list["TableRow"]) -> str:
    def measured(figure: "Spread | None") -> str | None:
        if figure is None:
            return None
        return f"{figure['mean']:.3f}" + ("" if figure["deviation"] is None else f" ± {figure['deviation']:.3f}")

    names = list(rows[0]["measured"])
    has_published = any(row["published"] for row in rows)
    header, cells = ["row", "runs"], [[row["row"], row["runs"]] for row in rows]
    for name in names:
        header += [name, "published"] if has_published else [name]
        for line, row in zip(cells, rows, strict=True):
            line += [measured(row["measured"][name]), *([row["published"].get(name, "")] if has_published else [])]
    note = "" if has_published else "\n\nNo published figures are shown: none were measured on this data."
    return table(header, cells) + note
