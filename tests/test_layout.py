"""These tests hold the direction of imports between the package's modules, and check the links in the documents.

Names are those below `tmnf`, and a name covers the modules inside it. The modules directly in `tmnf`, such as `errors`
and `files`, are the base: any module may import them, and they import only each other.
"""

import ast
import re
from fnmatch import fnmatchcase
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("bitstreams/*.md"), *ROOT.glob("tmnf/priors/*.md")]

CODEC_ORDER = [
    "geometry",
    "bitstream",
    "cloud",
    "metrics",
    "fitting",
    "networks",
    "adaptive",
    "attributes",
    "profiles.shared",
    "profiles.interface",
    "profiles.main profiles.paper",
    "profiles.registry",
    "decoder",
    "encoder",
    "training",
]
"""A layer may import those on earlier lines, and not another on its own line."""

MAY_IMPORT = {
    name: " ".join(CODEC_ORDER[:line]) for line, names in enumerate(CODEC_ORDER) for name in names.split()
} | {
    "__init__": "bitstream cloud decoder encoder",
    "profiles.__init__": "",
    "render": "geometry",
    "baked": "render",
    "baked.reading": "geometry bitstream decoder render baked",
    "baked.writing": "decoder encoder render baked",
    "view": "geometry bitstream cloud metrics attributes decoder render baked.reading",
    "nerf": "geometry cloud fitting render baked baked.reading baked.writing",
    "process": "",
    "report": "metrics",
    "conformance": "cloud process",
    "harness": "geometry bitstream cloud metrics attributes process report view",
    "cli": "*",
}
"""A module's layer is the longest of these keys that covers it. It may import its own layer and the layers listed."""

NEVER_IMPORTS = {
    "profiles.*.decoding": "profiles.*.encoding profiles.*.settings settings fitting networks.floating torch",
    "adaptive": "fitting networks.floating torch",
    "attributes": "fitting networks.floating torch",
    "decoder": "attributes.encoding profiles.*.encoding fitting networks.floating torch",
    "render": "torch",
    "baked": "torch",
    "view": "torch",
}
"""These rules hold even within a layer."""


def covers(pattern, module):
    return fnmatchcase(f"{module}.", f"{pattern}.*")


def layer_of(module):
    return max((layer for layer in MAY_IMPORT if covers(layer, module)), key=len, default=None)


def modules_in(package):
    """Give each module's file by its name. A package's own module is named `PACKAGE.__init__`."""
    return {".".join(path.relative_to(package).with_suffix("").parts): path for path in sorted(package.rglob("*.py"))}


def imports_of(module, modules):
    """Yield the line and the full name of each module that `module` imports, inside functions too."""
    package = f"tmnf.{module}".rpartition(".")[0]
    known = {f"tmnf.{name}".removesuffix(".__init__") for name in modules}
    for node in ast.walk(ast.parse(modules[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            children = (f"{parent}.{alias.name}" for alias in node.names)
            yield from ((node.lineno, child if child in known else parent) for child in children)


def is_allowed(module, imported, modules):
    if imported == "tmnf":  # its functions encode and decode
        return all(is_allowed(module, name, modules) for name in ("tmnf.encoder", "tmnf.decoder"))
    name = imported.removeprefix("tmnf.")
    banned = " ".join(names for pattern, names in NEVER_IMPORTS.items() if covers(pattern, module))
    if any(covers(pattern, name) for pattern in banned.split()):
        return False
    if name == imported or (name in modules and "." not in name):  # a library, or a module of the base
        return True
    layer = layer_of(module)
    return layer is not None and not {layer_of(name), "*"}.isdisjoint([layer, *MAY_IMPORT[layer].split()])


def violations(module, modules):
    if "." in module and layer_of(module) is None:
        return [f"{module} is in no layer of MAY_IMPORT"]
    return [
        f"{module}, line {line}, imports {imported}"
        for line, imported in sorted(set(imports_of(module, modules)))
        if not is_allowed(module, imported, modules)
    ]


MODULES = modules_in(ROOT / "tmnf")


@pytest.mark.parametrize("module", MODULES)
def test_imports_run_one_way(module):
    assert violations(module, MODULES) == []


def test_every_rule_covers_a_module():
    assert [rule for rule in (*MAY_IMPORT, *NEVER_IMPORTS) if not any(covers(rule, name) for name in MODULES)] == []


@pytest.mark.parametrize(
    ("module", "source", "offence"),
    [
        ("nerf.new", "import tmnf.view.page", "tmnf.view.page"),
        ("nerf.new", "import numpy, tmnf.view.page as page", "tmnf.view.page"),
        ("nerf.new", "from tmnf import errors, view", "tmnf.view"),
        ("nerf.new", "from ..view import page", "tmnf.view.page"),
        ("nerf.__init__", "from .. import view", "tmnf.view"),
        ("nerf.inner.new", "def f(): from tmnf.view.page import write_page", "tmnf.view.page"),
        ("nerf.new", "from tmnf.render import camera", None),
        ("view.new", "import tmnf", "tmnf"),
        ("view.new", "from tmnf import __version__", "tmnf"),
        ("view.new", "from tmnf.baked import writing", "tmnf.baked.writing"),
        ("view.new", "import tmnf.decoder, tmnf.version", None),
        ("conformance.new", "import tmnf.harness", "tmnf.harness"),
        ("render.new", "import tmnf.cloud", "tmnf.cloud"),
        ("geometry.new", "import tmnf.bitstream", "tmnf.bitstream"),
        ("new", "import tmnf.geometry", "tmnf.geometry"),
        ("profiles.paper.new", "from .. import main", "tmnf.profiles.main"),
        ("profiles.main.new", "import tmnf.profiles.registry", "tmnf.profiles.registry"),
        ("profiles.registry", "from . import interface, main, paper", None),
        ("profiles.interface", "from . import main", "tmnf.profiles.main"),
        ("profiles.shared.new", "from .. import interface", "tmnf.profiles.interface"),
        ("profiles.main.decoding.new", "from .. import encoding", "tmnf.profiles.main.encoding"),
        ("profiles.main.decoding.new", "import torch.nn", "torch.nn"),
        ("profiles.main.decoding.new", "from tmnf.networks import floating", "tmnf.networks.floating"),
        ("profiles.main.encoding.new", "from .. import decoding", None),
    ],
)
def test_a_wrong_import_is_reported_with_its_module(module, source, offence, tmp_path):
    (path := tmp_path / "new.py").write_text(source)
    assert violations(module, MODULES | {module: path}) == ([f"{module}, line 1, imports {offence}"] if offence else [])


def test_a_new_package_needs_a_rule():
    assert violations("unlisted.new", MODULES) == ["unlisted.new is in no layer of MAY_IMPORT"]


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))]
    assert len(links) > 10 and [link for page, link in links if not (page.parent / link).exists()] == []
