"""Reading a TOML file of settings, with messages that name the key and the cure."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from qtlbench.errors import StudyError, unknown

MAX_BYTES = 2**20


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise StudyError(f"{path} is larger than 1 MiB, so it is not a file of settings.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise StudyError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise StudyError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise StudyError(
            f"{path} is not valid TOML: {error}. Write each setting once, as key = value, with text in "
            "straight quotes (single ones around a path with backslashes) and true or false in lower case."
        ) from error


def spelt(key: str) -> str:
    return key.strip().lower().replace("-", "_").replace(" ", "_")


def table(value: Any, where: str, known: Iterable[str], what: str = "key") -> dict[str, Any]:
    """The table with its keys as we spell them: `Batch-Size` is `batch_size`."""
    if not isinstance(value, Mapping):
        raise StudyError(f"{where} must be one table of key = value lines.")
    result = {}
    for key, setting in value.items():
        if spelt(key) not in known:
            raise StudyError(f"{where}: {unknown(what, key, known)}")
        if spelt(key) in result:
            raise StudyError(f"{where} has {spelt(key)} twice. Keep one.")
        result[spelt(key)] = setting
    return result


def validated[Model: BaseModel](model: type[Model], values: Any, where: str) -> Model:
    values = table(values, where, model.model_fields)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not problem["loc"]:
            raise StudyError(f"{where}: {message}.") from error
        key = str(problem["loc"][0])
        if key not in values:
            raise StudyError(f"{where} needs the key {key}.") from error
        if problem["type"] == "too_short":
            message = "it should not be empty"
        raise StudyError(f"{where} {key} = {values[key]!r}: {message}.") from error
