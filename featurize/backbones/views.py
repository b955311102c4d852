"""What a backbone is given of each example, as a hash. It cannot tell apart two examples with one view."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched
from typing import TYPE_CHECKING, Any, cast

from qtlbench.console import progress
from qtlbench.errors import FeatureError
from qtlbench.featurize.backbones.fetch import Backbone, load_encoder
from qtlbench.featurize.backbones.model_files import stated_length
from qtlbench.featurize.backbones.pictures import picture_views
from qtlbench.featurize.backbones.tokens import Texts, for_tokenizer, light_tokenizer
from qtlbench.featurize.fingerprints import digest_of

if TYPE_CHECKING:
    from qtlbench.featurize.backbones.text_encoder import TextEncoder


def views_of(backbone: Backbone, contents: Sequence[Any]) -> tuple[list[bytes], Backbone]:
    """The views, and the backbone with what it takes from the data. Refuses data that does not vary."""
    settings = backbone.settings
    if backbone.inputs == "image":
        views, levels = picture_views(contents, settings.crop)
        backbone, cause = replace(backbone, levels=levels), "Every image shows the same picture"
    elif backbone.has_network:
        views, cuts = _text_views(backbone, contents)
        backbone = replace(backbone, length_matters=backbone.length_matters or cuts)
        cause = f"{settings.model} is given the same tokens for every text, as far as it reads"
    else:
        views = [digest_of((row + 0).tobytes()) for row in contents]  # adding 0 makes -0 into 0
        cause = "Every row has the same numbers"
    if len(set(views)) == 1:
        raise FeatureError(f"{cause}, so the features do not vary. Check what [data] names.")
    return views, backbone


def _text_views(backbone: Backbone, contents: Sequence[Texts]) -> tuple[list[bytes], bool]:
    """Also tells whether any text fills the model's length."""
    assert backbone.folder
    settings = backbone.settings
    length = settings.max_length or stated_length(backbone.folder)
    tokenizer: Any = light_tokenizer(backbone.folder, length)
    if tokenizer:

        def tokenise(part: Sequence[Texts]) -> Iterable[list[int]]:
            for rows in for_tokenizer(part, length, settings.prefix):
                found = tokenizer.encode_batch([row if len(row) == 2 else row[0] for row in rows])
                yield from (encoding.ids for encoding in found)
    else:
        encoder = cast("TextEncoder", load_encoder(backbone))
        tokenizer = encoder.tokenizer

        def tokenise(part: Sequence[Texts]) -> Iterable[list[int]]:
            return encoder.tokenise(part)[0]["input_ids"]

    def words(ids: list[int]) -> list[str]:
        return tokenizer.decode(ids, skip_special_tokens=True).split()

    blank = words(next(iter(tokenise([("",) * len(contents[0])]))))
    views, cuts, knows_any = [], False, False
    with progress("Comparing texts", len(contents)) as advance:
        for part in batched(contents, 1000, strict=False):
            for ids in tokenise(part):
                views.append(digest_of(array("i", ids).tobytes()))
                cuts, knows_any = cuts or len(ids) >= length, knows_any or words(ids) != blank
            advance(len(part))
    if not knows_any:
        raise FeatureError(
            f"{settings.model} knows no word of any text (such as {contents[0][0][:40]!r}): all are its "
            "unknown token, so the features do not vary. Name a backbone that knows this script or emoji."
        )
    return views, cuts
