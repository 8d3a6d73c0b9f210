"""Starting fast. Importing `hf_dsre` waits for transformers, which help and usage errors have no need of."""

import argparse
import atexit
import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path


@contextmanager
def package_not_yet_run() -> Iterator[None]:
    """Inside, the light modules of `hf_dsre` can be imported. The package's own `__init__` runs afterwards."""
    spec = None if "hf_dsre" in sys.modules else find_spec("hf_dsre")
    if spec is None or spec.loader is None:
        yield
        return
    package = sys.modules["hf_dsre"] = module_from_spec(spec)
    try:
        yield
    except BaseException:  # such as the exit after --help, which must not leave half a package behind
        for name in [name for name in sys.modules if name.partition(".")[0] == "hf_dsre"]:
            del sys.modules[name]
        raise
    gc.disable()  # a quarter of the import's time would go to collecting objects that all stay
    spec.loader.exec_module(package)
    gc.freeze()
    if "triton" in sys.modules:  # at exit, it would print each of its frozen objects as a leak
        atexit.register(gc.unfreeze)
    gc.enable()


def import_users_code(argv: Sequence[str]) -> None:
    """Import the files of `--code`. This comes before parsing, because they may define settings."""
    parser = argparse.ArgumentParser(prog="hf-dsre", usage=argparse.SUPPRESS, add_help=False, allow_abbrev=False)
    parser.add_argument("--code", type=Path, action="append", default=[])
    for path in parser.parse_known_args(argv)[0].code:
        if not (path.is_file() and path.suffix == ".py" and path.stem.isidentifier()):
            parser.exit(2, f"error: --code takes a Python file with a name that can be imported, not {path}.\n")
        sys.path.append(str(path.parent.resolve()))
        if not path.samefile(import_module(path.stem).__file__ or sys.executable):
            parser.exit(2, f"error: another module is already called {path.stem}. Rename {path}.\n")
