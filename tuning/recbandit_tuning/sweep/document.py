"""Reading YAML the way that people mean it, and changing a value from the command line."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import yaml

from recbandit_envs.core.errors import InputError, unknown

MAX_CHARACTERS = 5_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 40


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key '{key.value}' is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


def _integer(loader: _Loader, node: yaml.ScalarNode) -> int | str:
    """YAML 1.1 reads 010 as eight, and 1:30 as ninety. Left as text, 010 is ten or an id."""
    is_plain = re.fullmatch(r"[-+]?(0|[1-9][\d_]{0,99})", node.value)
    return int(node.value.replace("_", "")) if is_plain else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _integer)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_implicit_resolver(  # YAML 1.1 reads 1e-4 as text.
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)


def check_size(document: Any, where: object) -> None:
    """Refuse values, or YAML's nodes, that would be too long with every alias written out."""
    values = characters = 0
    waiting = [(document, 0)]
    while waiting:
        value, depth = waiting.pop()
        value = value.value if isinstance(value, yaml.Node) else value
        value = list(value.items()) if isinstance(value, Mapping) else value
        characters += len(value) if isinstance(value, str) else 0
        values += len(value) if isinstance(value, list | tuple | range) else 0
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            raise InputError(
                f"{where} is too large with its aliases written out; the limits are "
                f"{MAX_VALUES:,} values and {MAX_CHARACTERS:,} characters"
            )
        if depth > MAX_DEPTH:
            raise InputError(f"{where} contains itself, or is over the limit of {MAX_DEPTH} levels")
        if isinstance(value, list | tuple):
            waiting += [(part, depth + 1) for part in value]


def parse_yaml(content: bytes | str, where: object) -> Any:
    if len(content) > MAX_CHARACTERS:
        raise InputError(f"{where} is over a spec's limit of {MAX_CHARACTERS:,} characters")
    try:
        loader = _Loader(content)
        if (root := loader.get_single_node()) is None:
            return None
        check_size(root, where)  # An alias costs nothing until the values are made.
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: {error.problem}") from None
    except RecursionError:
        raise InputError(f"{where} is over the limit of {MAX_DEPTH} levels") from None
    except yaml.YAMLError as error:
        raise InputError(f"{where} is not YAML in UTF-8: {str(error).splitlines()[0]}") from None


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """`KEY=VALUE` pairs. A value is YAML, or else plain text, such as `%d/%m/%Y` or `|`."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (key and equals):
            raise InputError(f"--set {assignment}: write it as KEY=VALUE")
        if key in values:
            raise InputError(f"--set {key} is given twice")
        is_mark = re.fullmatch(r"""\W|[^\w\[{'"]+""", text)
        is_text = is_mark or text.startswith(("%", "*", "@"))
        values[key] = text if is_text else parse_yaml(text, f"--set {key}")
    return values


def assign(document: Any, path: str, value: Any) -> None:
    """Set a dotted path. A step into a list is a position, or a policy's label or name."""
    *steps, last = path.split(".")
    for step in steps:
        if isinstance(document, list):
            document[:] = [
                {"name": entry} if isinstance(entry, str) else entry for entry in document
            ]
            entries = [entry for entry in document if isinstance(entry, dict)]
            choices = {str(entry.get("label", entry.get("name"))): entry for entry in entries[::-1]}
            choices |= {str(position): entry for position, entry in enumerate(document)}
        else:
            choices = document if isinstance(document, dict) else {}
        if step not in choices:
            raise InputError(f"--set {path}: {unknown('key', step, choices)}")
        document = choices[step]
    if not isinstance(document, dict):
        raise InputError(f"--set {path}: '{'.'.join(steps)}' has no keys")
    document[last] = value
