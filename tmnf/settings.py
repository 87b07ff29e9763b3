"""YAML settings, checked against frozen `msgspec` structs."""

import difflib
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import yaml
from msgspec import inspect

from tmnf.errors import TmnfError
from tmnf.files import shipped


class _Loader(yaml.SafeLoader):
    """This loader refuses a key given twice, where PyYAML would keep the last without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _decimal(loader: _Loader, node: yaml.ScalarNode) -> int | float | str:
    """Read a number as decimal. YAML 1.1 takes 0536 for octal and 1:30 for base 60; such others stay text."""
    text = node.value.replace("_", "")
    if re.fullmatch(r"[-+]?\d{1,100}", text):
        return int(text)
    return loader.construct_yaml_float(node) if node.tag.endswith("float") and ":" not in text else str(node.value)


for _tag in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _decimal)
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[-+]?0\d+$"), list("-+0"))


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Return one YAML value; `source` says in errors where the text came from."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise TmnfError(f"{source}: {line}{error.problem}") from error
    except yaml.YAMLError as error:
        raise TmnfError(f"{source}: not UTF-8 or UTF-16 text: {str(error).splitlines()[0]}") from error


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the `key: value` mapping in a file."""
    data = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(data, dict):
        raise TmnfError(f"{path}: expected lines of the form 'key: value'" + ", but it has none" * (data is None))
    return data


def config_path(name: str | Path, folder: str = "cfg") -> Path:
    """Return a file of the user's, or else a configuration in a shipped folder, such as `r03` or `sequences/loot`."""
    root = shipped(folder)
    paths = (path.relative_to(root) for path in sorted(root.rglob("*.yaml")))
    known = {path.with_suffix("").as_posix(): root / path for path in paths if path.parts[0] != "nerf"}
    if Path(name).is_file() or (Path(name).exists() and str(name) not in known):
        return Path(name)
    if str(name) in known:
        return known[str(name)]
    close = difflib.get_close_matches(Path(name).stem, known, n=1)
    hint = f"did you mean '{close[0]}'?" if close else f"the shipped ones are {', '.join(known)}"
    raise TmnfError(f"{name}: no such configuration; {hint}")


def _plain(value: Any) -> Any:
    """Return paths and numpy scalars, as Python callers pass them, in the types that YAML gives."""
    return str(value) if isinstance(value, Path) else value.item() if isinstance(value, np.generic) else value


def overrides_of(arguments: Mapping[str, Any], kind: type[msgspec.Struct]) -> dict[str, Any]:
    """Return a command line's settings: those of `--set`, and then the flags that have a setting's name."""
    flags = {key: value for key, value in arguments.items() if key in kind.__struct_fields__ and value is not None}
    return {key: parse_yaml(value, f"--set {key}") for key, value in arguments["set"]} | flags


def read_layers(
    kind: type, folder: str, layers: Iterable[str | Path | Mapping[str, Any]], overrides: Mapping[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the checked settings of each file or mapping, and last those of the overrides."""
    for layer in (*layers, overrides):
        if isinstance(layer, Mapping):
            source, values = "settings", {key: _plain(value) for key, value in layer.items()}
        else:
            source, values = str(layer), read_yaml(config_path(layer, folder))
        convert(values, kind, source)
        yield source, values


def merge_layers(kind: type, folder: str, files: Iterable[str | Path], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of the files and then the overrides; later ones win."""
    return {key: value for _, layer in read_layers(kind, folder, files, overrides) for key, value in layer.items()}


def convert[T](data: Any, kind: type[T], source: str) -> T:
    """Return `data` as a `kind`. An unknown key is an error that suggests the right one."""
    _check_keys(data, inspect.type_info(kind), source)
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        raise TmnfError(f"{source}: {str(error).replace('`$.', '`')}") from error


def _check_keys(data: Any, kind: inspect.Type, source: str) -> None:
    match kind, data:
        case inspect.StructType(), dict():
            known = {field.encode_name: field.type for field in kind.fields}
            for key, value in data.items():
                if key not in known:
                    close = difflib.get_close_matches(str(key).lower(), known, n=1)
                    hint = f"did you mean '{close[0]}'?" if close else f"the keys are {', '.join(known)}"
                    raise TmnfError(f"{source}: unknown key '{key}'; {hint}")
                _check_keys(value, known[key], source)
        case inspect.LiteralType(), str() if data not in kind.values:
            raise TmnfError(f"{source}: '{data}' is not one of {', '.join(map(str, kind.values))}")
        case inspect.UnionType(), _:
            for option in kind.types:
                _check_keys(data, option, source)
        case inspect.DictType(), dict():
            for value in data.values():
                _check_keys(value, kind.value_type, source)
        case inspect.CollectionType(), list():
            for item in data:
                _check_keys(item, kind.item_type, source)
