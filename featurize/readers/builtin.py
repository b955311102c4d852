"""The published data sets, from the publishers' files or online. Both routes give the same rows."""

import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from qtlbench.atomic import write_atomically
from qtlbench.errors import FeatureError, first_line
from qtlbench.featurize.examples import Corpus, Example, clean_text
from qtlbench.featurize.readers.arrays import read_image_arrays
from qtlbench.featurize.readers.columns import read_tables
from qtlbench.featurize.readers.downloads import fetch_file, fetch_folder
from qtlbench.featurize.readers.folders import read_class_folders
from qtlbench.featurize.readers.formats import open_table
from qtlbench.featurize.readers.hub import load_splits
from qtlbench.featurize.readers.planted import planted
from qtlbench.featurize.readers.table import Format, Roles, Table
from qtlbench.featurize.settings import SPLITS

Record = tuple[str, list[str], int]  # split, texts, label

ANTS_BEES_FOLDER = "hymenoptera_data"
ANTS_BEES_URL = "https://download.pytorch.org/tutorial/hymenoptera_data.zip"
ANTS_BEES_SHA256 = "fbc41b31d544714d18dd1230b1e2b455e1557766e13e67f9f5a7a23af7c02209"


def _lines(path: Path) -> list[list[str]]:
    # These files hold unpaired quotation marks, which a CSV reader would take as the start of a field.
    return [line.split("\t") for line in path.read_text(encoding="utf-8-sig").split("\n") if line]


def _mrpc(train: Path, test: Path, dev_ids: Path) -> Iterator[Record]:
    held_out = _lines(dev_ids)
    for label, first_id, second_id, first, second in _lines(train)[1:]:
        yield "validation" if [first_id, second_id] in held_out else "train", [first, second], int(label)
    for label, _, _, first, second in _lines(test)[1:]:
        yield "test", [first, second], int(label)


def _cola(train: Path, dev: Path) -> Iterator[Record]:
    for split, path in (("train", train), ("validation", dev)):
        yield from ((split, [sentence], int(label)) for _, label, _, sentence in _lines(path))


def _sst2(train: Path, dev: Path) -> Iterator[Record]:
    for split, path in (("train", train), ("validation", dev)):
        yield from ((split, [sentence], int(label)) for sentence, label in _lines(path)[1:])


def _imdb(archive: Path) -> Iterator[Record]:
    with tarfile.open(archive, "r|gz") as members:  # read in memory: nothing is unpacked
        for member in members:
            match member.name.split("/")[-3:]:
                case [("train" | "test") as split, ("neg" | "pos") as label, _] if member.isfile():
                    if file := members.extractfile(member):
                        yield split, [file.read().decode()], int(label == "pos")


@dataclass(frozen=True)
class TextSet:
    hub: tuple[str, str]  # repository and configuration
    columns: tuple[str, ...]
    classes: tuple[str, str]
    files: tuple[str, ...]  # under the sources, in a folder named after the data set
    read: Callable[..., Iterator[Record]]  # takes those files
    hidden_test: bool = False
    ordered: bool = True  # the Hub has the rows in the files' order


TEXT_SETS = {
    "mrpc": TextSet(
        ("nyu-mll/glue", "mrpc"),
        ("sentence1", "sentence2"),
        ("not_equivalent", "equivalent"),
        ("msr_paraphrase_train.txt", "msr_paraphrase_test.txt", "dev_ids.tsv"),
        _mrpc,
    ),
    "cola": TextSet(
        ("nyu-mll/glue", "cola"),
        ("sentence",),
        ("unacceptable", "acceptable"),
        ("train.tsv", "dev.tsv"),
        _cola,
        hidden_test=True,
    ),
    "sst2": TextSet(
        ("nyu-mll/glue", "sst2"),
        ("sentence",),
        ("negative", "positive"),
        ("train.tsv", "dev.tsv"),
        _sst2,
        hidden_test=True,
    ),
    "imdb": TextSet(
        ("stanfordnlp/imdb", "plain_text"),
        ("text",),
        ("negative", "positive"),
        ("aclImdb_v1.tar.gz",),
        _imdb,
        ordered=False,
    ),
}


@dataclass(frozen=True)
class FileSet:
    """A data set in one file, of a kind that users bring too."""

    url: str
    sha256: str
    folder: str  # under the sources
    headings: str = ""  # of a table, whose file has none: as others commonly name them, with the label last

    @property
    def file(self) -> Path:
        return Path(self.folder, self.url.rpartition("/")[2])


FILE_SETS = {
    "breastmnist": FileSet(
        "https://zenodo.org/records/10519652/files/breastmnist.npz",
        "3a22d2a4625e7dd8903f0f59030e81a3d0c222bece2e5e10927456cb50efdec1",
        "medmnist",
    ),
    "pima": FileSet(
        "https://raw.githubusercontent.com/jbrownlee/Datasets/master/pima-indians-diabetes.csv",
        "6bfe5d0f379d17a0e0819b996407e3c09bf80febd4287f2ed212190dfff154af",
        "tables",
        "Pregnancies Glucose BloodPressure SkinThickness Insulin BMI DiabetesPedigreeFunction Age Outcome",
    ),
    "german-credit": FileSet(
        "https://raw.githubusercontent.com/jbrownlee/Datasets/master/german.csv",
        "ec12a88b9fc14d74ba646ea0410cf7ff4533bec2eb61652f8ad76796bbfec017",
        "tables",
        "checking_status duration credit_history purpose credit_amount savings_status employment "
        "installment_commitment personal_status other_parties residence_since property_magnitude age "
        "other_payment_plans housing existing_credits job num_dependents own_telephone foreign_worker class",
    ),
}


def publishers_copy(name: str, sources: Path | None) -> Path | None:
    """The file or folder in which the sources hold this data set, if they do."""
    if sources is None or name in ("digits", "planted"):
        return None
    if name in FILE_SETS:
        return file if (file := sources / FILE_SETS[name].file).is_file() else None
    folder = sources / (name if name in TEXT_SETS else ANTS_BEES_FOLDER)
    return folder if folder.is_dir() else None


def read_built_in(
    name: str, sources: Path | None, downloads: Path, vectors: bool = False, roles: Roles | None = None
) -> Corpus:
    """With `vectors`, images that are held in arrays are given as their pixels. `roles` are a table's."""
    if name == "digits":
        return _digits(downloads / "digits")
    if name == "planted":
        rows = enumerate(zip(*planted(), strict=True))
        return Corpus(
            [Example(str(n), vector, str(y), None, f"row {n}") for n, (vector, y) in rows], "vector"
        )
    copy = publishers_copy(name, sources)
    try:
        if name not in FILE_SETS:
            return _text_set(name, copy) if name in TEXT_SETS else _ants_bees(name, copy, downloads)
        about = FILE_SETS[name]
        file = copy or downloads / about.file
        if copy is None:
            fetch_file(about.url, about.sha256, file)
        if not about.headings:
            return replace(read_image_arrays(file, None if vectors else downloads / "images"), published=True)
        table = _named_table(file, about.headings.split())
    except FeatureError as error:
        where = sources or "a folder, and name it with --sources or QTL_SOURCES"
        raise FeatureError(
            f"{error}\nTo read {name} from the publisher's files, put {_files_of(name)} in {where}."
        ) from error
    return read_tables([(None, table)], replace(roles or Roles(), label=table.headings[-1]), "vector")


def _files_of(name: str) -> str:
    if name in FILE_SETS:
        return f"{FILE_SETS[name].file}, from {FILE_SETS[name].url},"
    if name in TEXT_SETS:
        return ", ".join(f"{name}/{file}" for file in TEXT_SETS[name].files)
    return f"{ANTS_BEES_FOLDER}/train and {ANTS_BEES_FOLDER}/val, unpacked from {ANTS_BEES_URL},"


def _named_table(file: Path, headings: list[str]) -> Table:
    table = open_table(file, Roles(), Format(header=False))
    if len(table.columns) != len(headings):
        raise FeatureError(f"{file} has {len(table.columns)} columns, and the publisher's {len(headings)}.")
    return replace(table, headings=headings)


def _text_set(name: str, folder: Path | None) -> Corpus:
    about = TEXT_SETS[name]
    records = _from_files(about, folder) if folder else _from_hub(about)
    corpus = Corpus([], "pair" if len(about.columns) == 2 else "text", about.classes, published=True)
    if about.hidden_test:
        corpus.notes.append("The test labels are hidden, so the publishers' dev split is the test split.")
    for split in SPLITS:
        rows = [(tuple(map(clean_text, texts)), label) for found, texts, label in records if found == split]
        role = "test" if about.hidden_test and split == "validation" else split
        for number, (texts, label) in enumerate(rows if about.ordered else sorted(rows)):
            place = f"{split}:{number}"
            corpus.examples.append(Example(place, texts, about.classes[label], role, place))
    return corpus


def _from_files(about: TextSet, folder: Path) -> list[Record]:
    try:
        return list(about.read(*(folder / file for file in about.files)))
    except (OSError, ValueError, EOFError, tarfile.TarError) as error:
        raise FeatureError(
            f"{folder} does not hold the publisher's files intact: {first_line(error)}."
        ) from error


def _from_hub(about: TextSet) -> list[Record]:
    return [
        (split, [row[column] for column in about.columns], row["label"])
        for split, rows in load_splits(*about.hub).items()
        if split in SPLITS and not (about.hidden_test and split == "test")
        for row in rows.to_list()
    ]


def _ants_bees(name: str, folder: Path | None, downloads: Path) -> Corpus:
    if folder is None:
        folder = downloads / ANTS_BEES_FOLDER
        fetch_folder(ANTS_BEES_URL, ANTS_BEES_SHA256, folder)
    examples = [
        example._replace(split="test") if example.split == "validation" else example
        for example in read_class_folders(folder).examples
        if not example.id.endswith("/imageNotFound.gif")
    ]
    if {example.split for example in examples} != {"train", "test"}:
        raise FeatureError(f"{folder} does not hold just the folders train and val.")
    notes = ["The publishers' val folder is the test split. The placeholder imageNotFound.gif is left out."]
    return Corpus(examples, "image", notes=notes, published=True, optimistic=name == "ants-bees-mari")


def _digits(folder: Path) -> Corpus:
    from sklearn.datasets import load_digits

    digits = load_digits()
    folder.mkdir(parents=True, exist_ok=True)
    examples = []
    for number, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        path = folder / f"{number:04}.pgm"  # uncompressed, so the same bytes on every machine
        image = b"P5 8 8 255\n" + (pixels * 255 // 16).astype("uint8").tobytes()
        if not path.is_file() or path.read_bytes() != image:
            write_atomically(path, image)
        examples.append(Example(str(number), path, str(label), None, f"image {number}"))
    return Corpus(examples, "image")
