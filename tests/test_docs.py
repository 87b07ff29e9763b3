"""The manual's examples, run on small stand-ins for the files that they name."""

import importlib
import json
import re
import shlex
import shutil
import tomllib

import pytest
from codec_bench import ROOT, SUITE, sample
from msgspec.structs import replace

import tmnf
from tmnf.cloud.ply import write_ply
from tmnf.files import shipped
from tmnf.metrics.normals import estimate_normals
from tmnf.report.results import format_results, read_results

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SCRIPTS = PYPROJECT["project"]["scripts"]
PAGES = {page.name: page.read_text("utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
ONLY_PARSED = re.compile(r"8iVFBv2|my-decoder|mine\.tmnp|out/idea|theirs/|--anchor-codec (off|tmnf)")
"""These need data or programs from elsewhere, or the results of a command that does. So does all of results.md."""
SHORTER = {
    "paper/r0": "--set steps=[1,1,1] --threads 1",
    "-c colour/": "--preset fast",
    "--max-error 1.5": "--preset fast",
    "--target-": "-i small.ply",
    "--frames 32": "--preset fast",
    "tmnf-nerf demo": "--size 32",
    "tmnf-nerf fit": "--steps 60",
    "tmnf-nerf bake": "--steps 2",
    "tmnf-ctc demo": "--rate r01 --codec tmnf-fast",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.S)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines())
    return [line for line in lines if line.startswith("tmnf-")]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("stand-ins"), sample(8) + 330  # 10 bits, as the frames have
    clouds = {"in": source, "source": source, "dec": source + 1, "decoded": source + 1, "small": sample(7) + 330}
    clouds |= {"longdress_vox10_1300": sample(4)} | {f"loot_vox10_{n}": sample(5)[::20] for n in range(1000, 1032)}
    for name, points in clouds.items():
        write_ply(folder / f"{name}.ply", points)
    write_ply(folder / "source_n.ply", source, dict(zip(("nx", "ny", "nz"), estimate_normals(source).T, strict=True)))
    (folder / "out.bin").write_bytes(tmnf.encode(source, preset="fast"))
    (folder / "loot.bin").write_bytes(tmnf.encode_frames([sample(5)] * 8, "lossless", first_frame=1000))
    shutil.copy(ROOT / "tests" / "data" / "v1.tmns", folder / "balls.tmns")
    shutil.copytree(shipped("cfg"), folder / "cfg")

    trisoup = [point for point in read_results([shipped("ctc/anchors/gpcc.csv")]) if point.codec == "gpcc-trisoup"]
    (folder / "out" / "intra").mkdir(parents=True)
    for name, factor in (("A", 1), ("B", 0.5), ("out/intra/results", 0.5)):
        (folder / f"{name}.csv").write_text(format_results(replace(p, codec=name, bpp=p.bpp * factor) for p in trisoup))

    manifest = json.loads((SUITE / "manifest.json").read_text())
    shutil.copytree(SUITE, folder / "bitstreams")
    (folder / "bitstreams" / "manifest.json").write_text(
        json.dumps(manifest | {"valid": manifest["valid"][:1], "invalid": []})
    )
    return folder


@pytest.fixture
def among_stand_ins(stand_ins, short_search, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "work"))


@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if commands(page)])
def test_the_commands_run(page, among_stand_ins):
    for line in commands(page):
        name, *arguments = shlex.split(line, comments=True)
        module = importlib.import_module(SCRIPTS[name].partition(":")[0])
        module.make_parser().parse_args(arguments)
        if page != "results.md" and not ONLY_PARSED.search(line):
            shorter = [word for text, options in SHORTER.items() if text in line for word in options.split()]
            assert module.main([*arguments, *shorter]) == 0, line


@pytest.mark.parametrize(
    ("page", "output"),
    [
        ("codec.md", r"\d{2,3} bytes, 1\d{4} points"),
        ("colour.md", r"\d{4} points with red green blue"),
        ("metrics.md", r"\d\d\.\d+ \d\d\.\d+ 3\.0"),
    ],
)
def test_the_python_examples_run(page, output, among_stand_ins, capsys):
    (example,) = blocks(page, "python")
    exec(example, {})
    assert re.fullmatch(output, capsys.readouterr().out.strip())


def test_the_install_without_torch_has_every_other_dependency():
    names = {re.match(r"[\w-]+", each)[0] for each in PYPROJECT["project"]["dependencies"]}
    assert set(PYPROJECT["dependency-groups"]["without-torch"]) == names - {"torch", "pycolmap"}
