"""The shape of the project, and its documents."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "bitstream": "",
    "model": "bitstream",
    "decoder": "bitstream model",
    "cloud": "model",
    "metrics": "cloud",
    "fitting": "bitstream model",
    "encoder": "bitstream model decoder metrics fitting",
    "training": "bitstream model decoder cloud fitting encoder",
    "report": "metrics",
    "view": "bitstream model decoder cloud metrics encoder",
    "nerf": "model cloud fitting view",
    "harness": "cloud metrics report view",
    "conformance": "cloud harness",
}
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("bitstreams/*.md"), *ROOT.glob("tmnf/priors/*.md")]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    imported = {
        node.module.split(".")[1]
        for path in (ROOT / "tmnf" / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tmnf.")
    }
    assert imported & {*MAY_IMPORT, "cli"} <= {package, *MAY_IMPORT[package].split()}


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))]
    assert len(links) > 10 and [link for page, link in links if not (page.parent / link).exists()] == []
