"""What a model's files say about it. Loads no torch, so a login node can ask."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

from qtlbench.errors import FeatureError

UNSTATED_LENGTH = 512
_DIMENSION_NAMES = ("hidden_size", "d_model", "dim", "n_embd", "num_features")
_POOLINGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}  # as older files say them


class SentenceModel(NamedTuple):
    """How the library sentence-transformers runs a model of its own."""

    length: int | None
    pooling: str  # "mean", "cls", or what backbone.pooling has no name for
    prefix: str | None
    plain: bool  # the network, then mean or cls pooling, and nothing else
    dimension: int | None  # where a last layer changes it


def read_json(path: Path) -> Any:
    """An absent file is an empty table."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise FeatureError(f"The model's file {path} is not readable JSON.") from error


def later_layers(folder: Path) -> list[str]:
    """The subfolders in which a sentence-transformers model keeps its pooling and what follows it."""
    return [module["path"] for module in read_json(folder / "modules.json") if module["path"]]


def sentence_model(folder: Path) -> SentenceModel | None:
    modules = [
        (module["type"].rpartition(".")[2], read_json(folder / module["path"] / "config.json"))
        for module in read_json(folder / "modules.json")
    ]
    if not modules:
        return None
    stated, shared = (
        read_json(folder / f"{name}.json")
        for name in ("sentence_bert_config", "config_sentence_transformers")
    )
    pooling: dict[str, Any] = next((config for kind, config in modules if kind == "Pooling"), {})
    modes = [_POOLINGS.get(key, key) for key, on in pooling.items() if key.startswith("pooling_mode_") and on]
    mode = str(pooling.get("pooling_mode") or "+".join(modes))
    return SentenceModel(
        length=stated.pop("max_seq_length", None),
        pooling=mode,
        prefix=(shared.get("prompts") or {}).get(shared.get("default_prompt_name")),
        plain=[kind for kind, _ in modules] == ["Transformer", "Pooling"]
        and mode in _POOLINGS.values()
        and pooling.get("include_prompt", True)
        and not any([*stated.values(), shared.get("truncate_dim")]),
        dimension=next((config["out_features"] for kind, config in modules[::-1] if kind == "Dense"), None),
    )


def stated_dimension(folder: Path, tower: str) -> int:
    """The width of the network, or of its `tower` where it has two. 0 if the files do not say."""
    config = read_json(folder / "config.json")
    config = config.get(f"{tower}_config") or config
    return next((config[name] for name in _DIMENSION_NAMES if name in config), 0)


def stated_length(folder: Path) -> int:
    """The most tokens that the network and its tokenizer take."""
    config = read_json(folder / "config.json")
    config = config.get("text_config") or config
    positions = config.get("max_position_embeddings") or config.get("n_positions")
    return shortest(positions, read_json(folder / "tokenizer_config.json").get("model_max_length"))


def shortest(*limits: float | None) -> int:
    """Of limits on the tokens. A tokenizer without one states a huge number."""
    return int(min((limit for limit in limits if limit and 0 < limit < 10**9), default=UNSTATED_LENGTH))


def weight_bytes(folder: Path) -> int:
    """The size of the weights in float32, whatever they are stored in."""
    from safetensors import SafetensorError, safe_open

    numbers = 0
    for path in folder.glob("*.safetensors"):
        try:
            with safe_open(path, "numpy") as file:
                numbers += sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
        except SafetensorError as error:
            raise FeatureError(f"The weights in {path} are damaged. Copy or download them again.") from error
    return 4 * numbers or 2 * sum(path.stat().st_size for path in folder.glob("pytorch_model*.bin"))
