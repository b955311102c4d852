"""Texts on their way to a tokenizer, and a model's tokenizer without torch."""

import re
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

from qtlbench.errors import FeatureError, first_line
from qtlbench.featurize.backbones.model_files import read_json

Texts = tuple[str, ...]  # one text, or a pair

# A tokenizer keeps what it cuts off, and for a pair every combination of the cut-off pieces. So it gets a few
# rows at a time, and no more words than are sure to fill the model twice.
_TOKENISED_AT_ONCE = 128


def shortened(texts: Texts, max_length: int) -> Texts:
    enough = re.compile(rf"(?:\s*+\S{{1,100}}+){{{2 * max_length}}}")
    return tuple(found[0] if (found := enough.match(text)) else text for text in texts)


def for_tokenizer(contents: Sequence[Texts], max_length: int, prefix: str | None) -> Iterator[list[Texts]]:
    for part in batched(contents, _TOKENISED_AT_ONCE, strict=False):
        rows = (shortened(texts, max_length) for texts in part)
        yield [((prefix or "") + first, *rest) for first, *rest in rows]


def light_tokenizer(folder: Path, max_length: int) -> Any | None:
    """The model's tokenizer from the library `tokenizers`. None where only transformers can build it."""
    from tokenizers import BertWordPieceTokenizer, Tokenizer

    stated = read_json(folder / "tokenizer_config.json")
    kind = stated.get("tokenizer_class") or read_json(folder / "config.json").get("model_type")
    try:
        if (folder / "tokenizer.json").exists():
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        elif (folder / "vocab.txt").exists() and kind in ("bert", "BertTokenizer", "BertTokenizerFast"):
            tokenizer = BertWordPieceTokenizer(
                str(folder / "vocab.txt"),
                handle_chinese_chars=stated.get("tokenize_chinese_chars", True),
                strip_accents=stated.get("strip_accents"),
                lowercase=stated.get("do_lower_case", True),
            )
        else:
            return None
    except Exception as error:  # the library raises nothing narrower
        raise FeatureError(f"Could not read the tokenizer in {folder}: {first_line(error)}.") from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_length)
    return tokenizer
