"""The commands' arguments. Options that the user leaves out are not passed on, so defaults live in `hf_dsre` alone."""

import argparse
import difflib
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

import yaml

from . import __version__

_DATA = "a file, a folder of splits, a corpus name or a Hub dataset id"
_MODEL = "a model folder or a Hub id"
_DOCUMENTS = "a folder of text files, a text file, JSON Lines, a table or a Hub dataset id"
_TRIPLES = "a table of head, relation and tail, or N-Triples"
_NAMES = "a table of entity id and name, with aliases in further rows or columns; without it, the ids are the names"
_PRECISION = {"choices": ("auto", "fp32", "bf16"), "help": "default: fp32; auto is bf16 where the hardware has it"}
_TRAINING = Path(str(getattr(find_spec("hf_dsre"), "origin", ""))).with_name("training")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False, argument_default=argparse.SUPPRESS)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            close = difflib.get_close_matches(unknown[0].split("=")[0], list(self._option_string_actions), 1)
            self.error(f"unknown argument {unknown[0]}." + (f" Did you mean {close[0]}?" if close else ""))
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee {self.prog} --help.\n")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number, 1 or more, not {text!r}")
    return int(text)


def _top_k(text: str) -> int | None:
    return None if text == "all" else _count(text)


def _columns(text: str) -> dict[str, str]:
    if not re.fullmatch(r"[^=,]+=[^=,]+(,[^=,]+=[^=,]+)*", text):
        raise argparse.ArgumentTypeError(f"expected ROLE=COLUMN, separated by commas, not {text!r}")
    return {role.strip(): column for role, column in (item.split("=") for item in text.split(","))}


def _recipe(text: str) -> str:
    names = sorted(path.stem for path in _TRAINING.glob("recipes/*.yaml"))
    if text not in names and not Path(text).is_file():
        close = difflib.get_close_matches(text, names, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The built-in ones are {', '.join(names)}."
        raise argparse.ArgumentTypeError(f"{text} is not a recipe or a file. {hint}")
    return text


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--na-label", metavar="LABEL", help='the "no relation" label, if not a usual one; "" for none')
    parser.add_argument("--columns", type=_columns, metavar="ROLE=COLUMN,...", help="such as text=snippet,head=drug")


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-dir", required=True, metavar="DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace what is there")


def _add_documents(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("documents", help=_DOCUMENTS)
    parser.add_argument("--names", metavar="FILE", help=_NAMES)
    parser.add_argument(
        "--columns", type=_columns, metavar="ROLE=COLUMN,...", help="the documents' text and id columns"
    )


def _add_settings(parser: argparse.ArgumentParser) -> None:
    for title, settings in yaml.safe_load((_TRAINING / "settings.yaml").read_text()).items():
        group = parser.add_argument_group(f"recipe settings: {title}")
        for name, (kind, meaning) in settings.items():
            if isinstance(kind, list):
                options: dict[str, Any] = {"choices": kind}
            elif kind == "flag":
                options = {"nargs": "?", "const": "true", "metavar": "true|false"}
            elif kind.startswith("text"):
                options = {"metavar": "NAME"}
            else:
                options = {"type": _number_or_none, "metavar": "N"}
            group.add_argument(f"--{name.replace('_', '-')}", help=meaning, **options)


def _number_or_none(text: str) -> str:
    if not re.fullmatch(r"(?i)none|[\d.]+(e[-+]?\d+)?", text):
        raise argparse.ArgumentTypeError(f"expected a number, 0 or more, not {text!r}")
    return text


def _add_data_commands(command: Any) -> None:
    parser = command("inspect", "count a dataset's rows, bags, facts and skipped rows")
    parser.add_argument("data", help=_DATA)
    parser.add_argument("--json", dest="as_json", action="store_true")
    _add_reading(parser)

    parser = command("prepare", "write bags as Parquet, with a dataset card")
    parser.add_argument("data", help=_DATA)
    _add_output(parser)
    _add_reading(parser)

    parser = command("align", "label documents from a knowledge base, and write bags")
    _add_documents(parser)
    parser.add_argument("--kb", required=True, metavar="TRIPLES", help=_TRIPLES)
    _add_output(parser)
    parser.add_argument("--relations", nargs="+", metavar="NAME", help="keep only these relations")
    parser.add_argument("--min-count", type=_count, metavar="N", help="keep relations with N pairs in the text (10)")
    parser.add_argument("--na-ratio", type=float, metavar="X", help="NA pairs for each pair with a fact (4)")
    parser.add_argument("--seed", type=int, metavar="N")
    parser.add_argument("--json", dest="as_json", action="store_true")

    parser = command("embed-kb", "train TransE on a knowledge base, without the data's held-out pairs")
    parser.add_argument("triples", help=_TRIPLES)
    parser.add_argument("--data", required=True, help=_DATA)
    _add_output(parser)
    _add_reading(parser)
    for name, default in {
        "size": 64,
        "epochs": "30 to 300, more for a smaller KB",
        "negatives": 256,
        "batch-size": 1024,
    }.items():
        parser.add_argument(f"--{name}", type=_count, metavar="N", help=f"default: {default}")
    for name, default_number in {"margin": 10.0, "learning-rate": 0.1, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=type(default_number), metavar="N", help=f"default: {default_number}")


def _add_training_commands(command: Any) -> None:
    parser = command("train", "train a model, and evaluate the best checkpoint")
    parser.add_argument("recipe", type=_recipe, help="a built-in name, such as fast, best or rhia-eop, or a YAML file")
    parser.add_argument("--data", required=True, help=_DATA)
    _add_output(parser)
    parser.add_argument("--resume", action="store_true", help="go on with the run in the output folder")
    parser.add_argument("--push-to-hub", metavar="ID", help="upload the model when it is trained")
    parser.add_argument("--public", action="store_true", help="make a new repository public")
    _add_reading(parser)
    _add_settings(parser)

    parser = command("reproduce", "train the rows of a paper's table, resuming where it stopped")
    parser.add_argument("table", choices=("rhia-eop", "vae", "ours"))
    parser.add_argument("--data", required=True, help=_DATA)
    parser.add_argument("--output-dir", required=True, metavar="DIR")
    parser.add_argument("--seeds", type=_count, metavar="N", help="runs of each row (3)")
    parser.add_argument("--rows", nargs="+", metavar="ROW", help="only these rows")
    _add_settings(parser)


def _add_model_commands(command: Any) -> None:
    parser = command("evaluate", "score a model on labelled bags")
    parser.add_argument("model", nargs="+", help=f"{_MODEL}; several are compared")
    parser.add_argument("--data", required=True, help=_DATA)
    parser.add_argument("--split", help="default: test")
    parser.add_argument("--json", dest="as_json", action="store_true")
    parser.add_argument("--report", metavar="FILE.html", help="also write a page of curves, tables and mistakes")
    parser.add_argument("--overwrite", action="store_true", help="replace the report")
    parser.add_argument("--precision", **_PRECISION)
    _add_reading(parser)

    parser = command("predict", "write one JSON line of ranked relations for each bag")
    parser.add_argument("model", help=_MODEL)
    parser.add_argument("data", help=_DATA)
    parser.add_argument("--split", help="default: test, or the only one")
    parser.add_argument("--top-k", type=_top_k, metavar="N", help="default: 3; `all` gives every relation, NA too")
    parser.add_argument("--precision", **_PRECISION)
    _add_reading(parser)

    parser = command("extract", "find facts in documents, each with its evidence")
    parser.add_argument("model", help=_MODEL)
    _add_documents(parser)
    parser.add_argument("--kb", metavar="TRIPLES", help="says which facts are already known")
    parser.add_argument("--ner", metavar="ID", help="find mentions with this token-classification model")
    parser.add_argument("--output", nargs="+", metavar="FILE", help=".jsonl, .csv, .nt or .html; default: JSON Lines")
    parser.add_argument("--overwrite", action="store_true", help="replace the output")
    parser.add_argument("--new-only", action="store_true", help="leave out the facts that the KB has")
    parser.add_argument("--threshold", type=float, metavar="X", help="default: the model's")
    parser.add_argument("--max-evidence", type=_count, metavar="N", help="sentences for each fact (3)")
    parser.add_argument("--precision", **_PRECISION)

    parser = command("plot-latent", "draw a VAE's prior and posterior spaces side by side")
    parser.add_argument("model", help=_MODEL)
    parser.add_argument("--data", required=True, help=_DATA)
    parser.add_argument("--kb", required=True, help="what the model was trained with")
    parser.add_argument("--output", required=True, metavar="FILE.png")
    parser.add_argument("--split", help="default: train")
    parser.add_argument("--seed", type=int, metavar="N", help="TransE's seed, when --kb is triples")
    parser.add_argument("--overwrite", action="store_true")


def _add_sharing_commands(command: Any) -> None:
    parser = command("convert", "convert the RHIA-EOP authors' checkpoint")
    parser.add_argument("folder", help="their data folder, with vec.txt and the three label maps")
    parser.add_argument("--checkpoint", required=True, metavar="FILE")
    _add_output(parser)

    parser = command("push", "upload a model or prepared bags to the Hub, in one commit")
    parser.add_argument("folder")
    parser.add_argument("repo_id", metavar="ID")
    parser.add_argument("--public", action="store_true", help="make a new repository public")
    parser.add_argument("--overwrite", action="store_true", help="replace the model or bags in the repository")

    parser = command("demo", "go from sample documents and a sample KB to new facts")
    parser.add_argument("--output-dir", metavar="DIR", help="default: a new folder under demo/")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="hf-dsre", description="Distantly supervised relation extraction.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    for add in (_add_data_commands, _add_training_commands, _add_model_commands, _add_sharing_commands):
        add(command)
    return parser.parse_args(argv)
