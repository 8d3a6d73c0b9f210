"""The commands' arguments. Options that the user leaves out are not passed on, so defaults live in `hf_dsre` alone."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from hf_dsre.kb.settings import TransESettings
from hf_dsre.runtime.errors import InputError, suggestion
from hf_dsre.training.recipe import all_groups, find_recipe
from hf_dsre.training.tables import TABLES

from . import __version__
from .setting_flags import Once, RecipeHelp, add_settings

_DATA = "a file, a folder of splits, a corpus name or a Hub dataset as ID[:CONFIG[:SPLIT]]"
_MODEL = "a model folder or a Hub id"
_DOCUMENTS = (
    "text, HTML, Markdown, Word or PDF files, a table, a folder of these, or a Hub dataset as ID[:CONFIG[:SPLIT]]"
)
_TRIPLES = "a table of head, relation and tail, or RDF; several make one KB"
_NAMES = "a table of entity id, name and perhaps type, or a list of names; without it, the ids are the names"
_CONTEXT = "triples, for a model that was trained with --kb"


class _UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False, argument_default=argparse.SUPPRESS)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            hint = suggestion(unknown[0].split("=")[0], self._option_string_actions)
            self.error(f"unknown argument {unknown[0]}.{hint}")
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"error: {message}\nSee {self.prog} --help.\n")


class _Commands:
    """Adds commands to a parser. `kb_files` is how many files one `--kb` takes."""

    def __init__(self, parser: argparse.ArgumentParser, kb_files: int | str) -> None:
        self.parsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
        self.kb: dict[str, Any] = {"nargs": kb_files, "action": "extend", "metavar": "TRIPLES"}

    def __call__(self, name: str, summary: str, add_help: bool = True) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        return self.parsers.add_parser(name, help=summary, description=description, add_help=add_help)


class _Merge(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | value)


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
    try:
        find_recipe(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _add_columns(parser: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    parser.add_argument(flag, type=_columns, action=_Merge, metavar="ROLE=COLUMN,...", help=meaning)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--na-label", metavar="LABEL", help='the "no relation" label, if not a usual one; "" for none')
    _add_columns(parser, "--columns", "such as text=snippet,head=drug")


def _add_reviewed(parser: argparse.ArgumentParser, use: str) -> None:
    parser.add_argument("--reviewed", action="append", metavar="FILE", help=f"a curator's decisions: {use}")


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-dir", required=True, metavar="DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace what is there")


def _add_computing(parser: argparse.ArgumentParser) -> None:
    meaning = "default: auto, which is bf16 where the hardware has it, and otherwise int8 on x86"
    parser.add_argument("--precision", choices=("auto", "fp32", "bf16", "int8"), help=meaning)
    meaning = "openvino runs the graphs of an exported model; default: torch"
    parser.add_argument("--backend", choices=("torch", "openvino"), help=meaning)


def _add_documents(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("documents", help=_DOCUMENTS)
    parser.add_argument("--names", action=Once, metavar="FILE", help=_NAMES)
    _add_columns(parser, "--columns", "the documents' text and id columns")
    _add_columns(parser, "--names-columns", "such as id=item,name=itemLabel; by number where there is no header")
    meaning = "text, table, html, markdown, word or pdf, where the documents' endings do not say"
    parser.add_argument("--format", action=Once, metavar="KIND", help=meaning)
    parser.add_argument("--language", action=Once, metavar="CODE", help="such as de; default: the model's, or en")


def _add_data_commands(command: _Commands) -> None:
    parser = command("inspect", "count a dataset's rows, bags, facts and skipped rows")
    parser.add_argument("data", help=_DATA)
    parser.add_argument("--json", dest="as_json", action="store_true")
    _add_reading(parser)

    parser = command("prepare", "write bags as Parquet, with a dataset card")
    parser.add_argument("data", help=_DATA)
    _add_output(parser)
    _add_reading(parser)

    parser = command("align", "label documents from a knowledge base, and write bags and passages")
    _add_documents(parser)
    parser.add_argument("--kb", required=True, help=_TRIPLES, **command.kb)
    _add_output(parser)
    parser.add_argument("--relations", nargs="+", action="extend", metavar="NAME", help="keep only these relations")
    meaning = "relations that hold in both directions"
    parser.add_argument("--symmetric", nargs="+", action="extend", metavar="RELATION", help=meaning)
    parser.add_argument("--min-count", type=_count, metavar="N", help="keep relations with N pairs in the text (10)")
    parser.add_argument("--na-ratio", type=float, metavar="X", help="NA pairs for each pair with a fact (4)")
    parser.add_argument("--ner", metavar="ID", help="a token-classification model, for entities that the KB lacks")
    _add_reviewed(parser, "keep the documents with judged pairs, for train")
    parser.add_argument("--seed", type=int, metavar="N")
    parser.add_argument("--json", dest="as_json", action="store_true")

    parser = command("embed-kb", "train TransE on a knowledge base, without the data's held-out pairs")
    parser.add_argument("triples", nargs="+", help=_TRIPLES)
    parser.add_argument("--data", required=True, action=Once, help=_DATA)
    _add_output(parser)
    _add_reading(parser)
    add_settings(parser, [TransESettings], command.kb, defaults=True)


def _add_training_commands(command: _Commands) -> None:
    parser = command("train", "train a model, and evaluate the best checkpoint", add_help=False)
    parser.add_argument("-h", "--help", action=RecipeHelp, nargs=0, help="show this; after a recipe, only its settings")
    parser.add_argument(
        "recipe", type=_recipe, help="a built-in name, such as reader, fast or rhia-eop, or a YAML file"
    )
    parser.add_argument(
        "--data", required=True, help=f"{_DATA}; several are joined", **command.kb | {"metavar": "DATA"}
    )
    _add_output(parser)
    _add_reviewed(parser, "learn from them too")
    parser.add_argument("--resume", action="store_true", help="go on with the run in the output folder")
    parser.add_argument("--push-to-hub", metavar="ID", help="upload the model when it is trained")
    parser.add_argument("--public", action="store_true", help="make a new repository public, or publish to one that is")
    _add_reading(parser)
    add_settings(parser, all_groups(), command.kb, defaults=False)

    parser = command("reproduce", "train the rows of a paper's table, resuming where it stopped")
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--data", required=True, action=Once, help=_DATA)
    parser.add_argument("--output-dir", required=True, metavar="DIR")
    parser.add_argument("--seeds", type=_count, metavar="N", help="runs of each row (3)")
    parser.add_argument("--rows", nargs="+", action="extend", metavar="ROW", help="only these rows")
    add_settings(parser, all_groups(), command.kb, defaults=False)


def _add_model_commands(command: _Commands) -> None:
    parser = command("evaluate", "score a model on labelled bags")
    parser.add_argument("model", nargs="+", help=f"{_MODEL}; several are compared")
    parser.add_argument("--data", required=True, action=Once, help=_DATA)
    parser.add_argument("--kb", help=_CONTEXT, **command.kb)
    parser.add_argument("--split", help="default: test")
    parser.add_argument("--json", dest="as_json", action="store_true")
    parser.add_argument("--report", metavar="FILE.html", help="also write a page of curves, tables and mistakes")
    parser.add_argument("--overwrite", action="store_true", help="replace the report")
    _add_computing(parser)
    _add_reading(parser)

    parser = command("predict", "write one JSON line of ranked relations for each bag")
    parser.add_argument("model", help=_MODEL)
    parser.add_argument("data", help=_DATA)
    parser.add_argument("--kb", help=_CONTEXT, **command.kb)
    parser.add_argument("--split", help="default: test, or the only one")
    parser.add_argument("--top-k", type=_top_k, metavar="N", help="default: 3; `all` gives every relation, NA too")
    _add_computing(parser)
    _add_reading(parser)

    parser = command("extract", "find facts in documents, each with its evidence")
    parser.add_argument("model", help=_MODEL)
    _add_documents(parser)
    parser.add_argument("--kb", help="says which facts are known, and what surrounds each pair", **command.kb)
    parser.add_argument("--ner", metavar="ID", help="find mentions with this token-classification model")
    parser.add_argument("--add-entities", action="store_true", help="let reader find those that the names lack")
    endings = ".jsonl, .csv, .parquet, .html, .nt, .ttl, .trig, .nodes.csv or .edges.csv; default: JSON Lines"
    parser.add_argument("--output", nargs="+", action="extend", metavar="FILE", help=endings)
    parser.add_argument("--base-iri", action=Once, metavar="IRI", help="in RDF, before each id that is not an IRI")
    parser.add_argument("--relations", nargs="+", action="extend", metavar="NAME", help="give only these relations")
    _add_reviewed(parser, "leave out the judged facts, and correct the others' scores")
    parser.add_argument("--store", action=Once, metavar="DIR", help="keep what is read here, to resume or add to")
    parser.add_argument("--instructive", type=_count, metavar="N", help="give the N new facts that would teach most")
    parser.add_argument("--overwrite", action="store_true", help="replace the output")
    parser.add_argument("--new-only", action="store_true", help="leave out the facts that the KB has")
    parser.add_argument("--threshold", type=float, metavar="X", help="default: the model's")
    parser.add_argument("--max-evidence", type=_count, metavar="N", help="sentences for each fact (3)")
    _add_computing(parser)

    parser = command("plot-latent", "draw a VAE's prior and posterior spaces side by side")
    parser.add_argument("model", help=_MODEL)
    parser.add_argument("--data", required=True, action=Once, help=_DATA)
    parser.add_argument("--kb", required=True, help="what the model was trained with", **command.kb)
    parser.add_argument("--output", required=True, metavar="FILE.png")
    parser.add_argument("--split", help="default: train")
    parser.add_argument("--seed", type=int, metavar="N", help="TransE's seed, when --kb is triples")
    parser.add_argument("--overwrite", action="store_true")


def _add_sharing_commands(command: _Commands) -> None:
    parser = command("convert", "convert the RHIA-EOP authors' checkpoint")
    parser.add_argument("folder", help="their data folder, with vec.txt and the three label maps")
    parser.add_argument("--checkpoint", required=True, metavar="FILE")
    _add_output(parser)

    parser = command("export", "write a copy of a model with its ONNX graphs")
    parser.add_argument("model", help=_MODEL)
    _add_output(parser)

    parser = command("push", "upload a model or prepared bags to the Hub, in one commit")
    parser.add_argument("folder")
    parser.add_argument("repo_id", metavar="ID")
    parser.add_argument("--public", action="store_true", help="make a new repository public, or publish to one that is")
    parser.add_argument("--overwrite", action="store_true", help="replace the model or bags in the repository")

    parser = command("demo", "go from sample documents and a sample KB to new facts")
    parser.add_argument("--output-dir", metavar="DIR", help="default: a new folder under demo/")


def _parser(kb_files: int | str) -> argparse.ArgumentParser:
    parser = _Parser(prog="hf-dsre", description="Distantly supervised relation extraction.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = _Commands(parser, kb_files)
    for add in (_add_data_commands, _add_training_commands, _add_model_commands, _add_sharing_commands):
        add(commands)
    for name in ("train", "reproduce", "evaluate", "predict", "extract", "export", "push", "plot-latent"):
        meaning = "a Python file that registers a model or an encoder of your own"
        commands.parsers.choices[name].add_argument("--code", action="append", metavar="FILE", help=meaning)
    for name in ("align", "embed-kb", "train", "reproduce", "evaluate", "predict", "extract", "plot-latent"):
        command = commands.parsers.choices[name]
        _add_columns(command, "--kb-columns", "such as head=drug,tail=disease; by number where there is no header")
        command.add_argument("--relation", action=Once, metavar="NAME", help="the one relation of a two-column KB")
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    # In `--kb kb.tsv documents/`, the documents are no KB. So one file for each `--kb` is tried first.
    for kb_files in (1, "+"):
        parser = _parser(kb_files)
        try:
            return parser.parse_args(argv)
        except _UsageError as error:
            message = str(error)
    parser.exit(2, message)
