"""Finding a spec: a file, a built-in name or a dictionary."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbandit_envs.core.errors import InputError, unknown
from recbandit_envs.core.location import Location, Where

if TYPE_CHECKING:
    from recbandit_tuning.sweep.spec import Spec

BUILT_IN = {file.stem: file for file in sorted(Path(__file__).with_name("specs").glob("*.yaml"))}


def read_spec(given: Where | Mapping[str, Any], overrides: Mapping[str, Any]) -> "Spec":
    """`overrides` are values by dotted path, as `--set` gives them."""
    from recbandit_tuning.sweep.document import MAX_CHARACTERS, assign, check_size, parse_yaml
    from recbandit_tuning.sweep.spec import Spec

    base, where = Location.of("."), "the spec"
    check_size(overrides, "an override")
    if isinstance(given, Mapping):
        check_size(given, where)
        document = _plain(given)
    else:
        file, where = Location.of(given), str(given)
        if file.is_file():
            base = file.parent
        elif where in BUILT_IN:
            file = Location.of(BUILT_IN[where])
        else:
            raise InputError(f"{file} is not a file ({unknown('built-in spec', given, BUILT_IN)})")
        with file.open() as content:  # A dataset that was given by mistake is not read whole.
            document = parse_yaml(content.read(MAX_CHARACTERS + 1), where)
        if isinstance(document, dict):
            document.setdefault("name", file.name.rpartition(".")[0] or file.name)
    for path, value in overrides.items() if isinstance(document, dict) else ():
        # A path on the command line is relative to the working folder, not to the spec.
        is_path = (
            path.endswith(".source") and isinstance(value, Where) and Location.of(value).exists()
        )
        assign(document, path, str(Location.of(value)) if is_path else _plain(value))
    return Spec.parse(document, where, base)


def _plain(value: Any) -> Any:
    """A copy in YAML's own types, so that numpy's arrays and numbers can be used in a grid."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def copy_built_in(name: str) -> Path:
    if name not in BUILT_IN:
        raise InputError(unknown("built-in spec", name, BUILT_IN))
    target = Path(BUILT_IN[name].name)
    if target.exists():
        raise InputError(f"{target} already exists")
    target.write_bytes(BUILT_IN[name].read_bytes())
    return target
