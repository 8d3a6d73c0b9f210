"""The package's shape, what importing it does, and the docs that are made from it or run against it."""

import ast
import inspect
import json
import re
import shutil
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest
from support import BAG, run_python
from transformers import AutoModel, pipeline

import hf_dsre

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_each_folder_imports_only_those_that_the_docs_list_above_it():
    layers = re.findall(r"(?m)^\| `(\w+)/` \|", (DOCS / "your-own-model.md").read_text())
    package = ROOT / "src" / "hf_dsre"
    assert set(layers) == {path.parent.name for path in package.glob("*/__init__.py")}
    for path in package.glob("*/**/*.py"):
        parts = path.relative_to(package.parent).parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                name = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1])).split(".")
                assert name[0] != "hf_dsre" or layers.index(name[1]) <= layers.index(parts[1]), (path, name)


LEAVES_THE_PROCESS_ALONE = """
import csv, logging, pkgutil, sys
sys.modules.update(dict.fromkeys(["sklearn", "matplotlib", "evaluate"]))
limit = csv.field_size_limit()
import hf_dsre
for name in hf_dsre.__all__:
    getattr(hf_dsre, name)
assert hf_dsre.inspect(sys.argv[1])["rows"] == 1
ours = logging.getLogger("hf_dsre")
assert (csv.field_size_limit(), logging.root.handlers, ours.handlers, ours.propagate) == (limit, [], [], True)
for call in (hf_dsre.load_metric, lambda: hf_dsre.plot_latent_space("model", "data", "kb", "out.png")):
    try:
        call()
    except hf_dsre.InputError as error:
        print(error)
"""


def test_importing_changes_no_logging_or_csv_limit_and_needs_no_extra(tmp_path):
    (tmp_path / "rows.csv").write_text(f'text,head,tail,notes\nAlma met Bono.,Alma,Bono,"{"long " * 50_000}"\n')
    first, second = run_python("-c", LEAVES_THE_PROCESS_ALONE, tmp_path / "rows.csv").splitlines()
    assert '".[metric]"' in first and '".[plot]"' in second


def test_the_reference_of_settings_is_current():
    assert run_python(ROOT / "scripts" / "settings_reference.py") == (DOCS / "settings.md").read_text()


def test_the_reference_of_functions_has_each_with_its_first_arguments():
    documented = dict(re.findall(r"(?m)^\| `(\w+)\((.*?)\)`", (DOCS / "python.md").read_text()))
    functions = {name for name in hf_dsre.__all__ if inspect.isfunction(getattr(hf_dsre, name))}
    assert set(documented) == functions - {"setting", "build_encoder"}
    for name, arguments in documented.items():
        assert ", ".join(inspect.signature(getattr(hf_dsre, name)).parameters).startswith(arguments)


def test_a_loaded_model_or_pipeline_serves_as_its_folder_does(trained, task):
    folder = trained("fast")
    expected = hf_dsre.evaluate(folder, task), list(hf_dsre.predict(folder, task))
    for model in (AutoModel.from_pretrained(folder), pipeline("relation-extraction", model=str(folder))):
        assert (hf_dsre.evaluate(model, task), list(hf_dsre.predict(model, task))) == expected


RUNS_THE_HOW_TO = """
import json, re, sys
from hf_dsre_cli.main import main
for command in json.loads(sys.argv[1]):
    assert main(command) == 0
predictions = {}
for folder in ("model", "mean-model"):
    assert main(["push", folder, f"tester/own-{folder}"]) == 0
    [example] = re.findall(r"```python\\n(.*?)```", open(f"{folder}/README.md").read(), re.DOTALL)
    assert "import my_parts" in example
    exec(example.replace('"."', repr(f"tester/own-{folder}")))
    predictions[folder] = extractor(json.loads(sys.argv[2]))
print(json.dumps(predictions))
"""


def test_the_how_to_for_a_model_of_your_own_works(task, hub, cli, tmp_path):
    page = "your-own-model.md"
    (tmp_path / "my_parts.py").write_text("\n\n".join(blocks(page, "python")))
    (tmp_path / "best-sentence.yaml").write_text(blocks(page, "yaml")[0])
    shutil.copytree(task, tmp_path / "bags")
    commands = [line.split()[1:] for block in blocks(page, "sh") for line in block.splitlines()]
    bag = {**BAG, "sentences": BAG["sentences"][1:]}
    output = run_python("-c", RUNS_THE_HOW_TO, json.dumps(commands), json.dumps(bag), cwd=tmp_path)
    for folder, prediction in json.loads(output.splitlines()[-1]).items():
        assert prediction[0]["label"] == "/org/company/founders"
        assert json.loads((tmp_path / folder / "metrics.json").read_text())["test"]["average_precision"] > 0.9
        assert "my_parts.py" in hub.repositories["model", f"tester/own-{folder}"].files
        assert "--code" in cli("evaluate", tmp_path / folder, "--data", task, fails=True)
    card = (tmp_path / "model" / "README.md").read_text()
    assert "Zeng et al. 2015" in card and "| sharpness | `2.0` |" in card


@pytest.mark.parametrize(("name", "cause"), [("missing.py", "takes a Python file"), ("json.py", "already called json")])
def test_code_that_cannot_be_imported_is_refused(name, cause, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "json.py").touch()
    assert cause in cli("predict", "model", "data", "--code", tmp_path / name, fails=True)
