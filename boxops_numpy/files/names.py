"""Files that name class numbers."""

from pathlib import Path

import msgspec

from boxops_numpy.dataset import Id
from boxops_numpy.files.side import as_name, read_text


class _DataYaml(msgspec.Struct):
    names: list[str] | dict[int, str]


def read_names(file: Path) -> dict[Id, str]:
    """A name on each line, numbered from 0; or the `names` of a YOLO data.yaml."""
    text = read_text(file)
    names: list[str] | dict[int, str] = [line for line in text.splitlines() if line.strip()]
    if file.suffix.lower() in (".yaml", ".yml"):
        import yaml  # slow to import

        try:
            data = yaml.load(text, yaml.BaseLoader)  # all text: a class may be called "no"
            names = msgspec.convert(data, _DataYaml, strict=False).names
        except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
            raise ValueError(f"{file}: {' '.join(str(error).split())}") from None
    if not names:
        raise ValueError(f"{file}: no class names in it")
    entries = names.items() if isinstance(names, dict) else enumerate(names)
    return {number: as_name(name) for number, name in entries}
