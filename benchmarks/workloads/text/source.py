"""The `dataset:` block of a task on text."""

import difflib
import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictInt, field_validator, model_validator

from benchmarks.errors import InputError, unknown
from benchmarks.paths import Paths
from benchmarks.settings import Count, Settings
from benchmarks.workloads.files.cache import CacheEntry, visible_files
from benchmarks.workloads.files.download import Download
from benchmarks.workloads.files.folders import DataFolder
from benchmarks.workloads.files.progress import progress_bar
from benchmarks.workloads.text.corpus import Corpus, index_tokens, write_text
from benchmarks.workloads.text.splits import by_split
from benchmarks.workloads.text.token_files import token_file
from benchmarks.workloads.text.tokenizing import Bytes, Characters, Pretrained, Tokenizer, read_text

BUILT_IN_TEXTS = {
    "shakespeare": Download(
        "input.txt",
        "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt",
        "6fb458f1232090904fb40fe944165e91",
    )
}
MOST_VOCABULARY = 1 << 21
_CACHE_FORMAT = 2
_OURS = ("characters", "bytes")
_LITTER = ("thumbs.db", "desktop.ini")
_USUAL_SHARE = 0.05

Share = Count | Annotated[float, Field(gt=0, lt=1)]
"""A count of tokens, or a fraction of them."""


class TextSource(Settings):
    """A built-in text by `name`, or the user's text or token files at `text`."""

    name: str | None = None
    text: Annotated[str, Field(min_length=1)] | None = None
    tokenizer: Annotated[str, Field(min_length=1)] | None = None
    """By default `characters` for text. For token files, it only serves to count bytes."""
    dtype: Literal["uint16", "uint32"] | None = None
    """Of token files without a header."""
    vocabulary: Annotated[StrictInt, Field(ge=2, le=MOST_VOCABULARY)] | None = None
    """The model's, if that is to be larger than the data's."""
    val: Share | None = None
    test: Share | None = None
    eval_tokens: Count = 1 << 18
    """The most tokens of a split that an evaluation scores."""

    @field_validator("tokenizer")
    @classmethod
    def _is_no_slip(cls, name: str | None) -> str | None:
        """Any other name goes to the hub."""
        is_word = name is not None and name.isalpha() and name not in _OURS
        if is_word and difflib.get_close_matches(str(name).lower(), _OURS, cutoff=0.55):
            raise ValueError(unknown("tokenizer", name, _OURS))
        return name

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.name is None) == (self.text is None):
            raise ValueError("give either a built-in text's `name`, or a file or folder as `text`")
        if self.name is not None and self.name not in BUILT_IN_TEXTS:
            raise ValueError(unknown("text", self.name, BUILT_IN_TEXTS))
        return self

    def identity(self) -> dict[str, Any]:
        """The settings that affect results, beyond the tokens, which the fingerprint covers."""
        return self.model_dump(mode="json", include={"vocabulary", "val", "test", "eval_tokens"})

    def needed(self, paths: Paths) -> str | None:
        """What `prepare` still has to do. Writes and fetches nothing."""
        if self.name is not None:
            folder = DataFolder(self.name, paths)
            if folder.needs_copy:
                return f"copy {folder} to this node"
            if not _texts_in(folder):
                return f"download {BUILT_IN_TEXTS[self.name].url} to {folder.for_downloads}"
        return None if self._entry(paths).ready else f"read the tokens of {self.title}"

    def open(self, paths: Paths) -> Corpus:
        """Fetches and tokenizes first, once on each node."""
        return Corpus(self._entry(paths).build_once(lambda folder: self._build(folder, paths)))

    @property
    def title(self) -> str:
        return str(self.text or self.name)

    def splits(self, corpus: Corpus) -> dict[str, range]:
        """The splits that the files lack are cut from the end of the one before."""
        lengths = dict(corpus.lengths)
        for split in ("val", "test"):
            if split in lengths and getattr(self, split):
                raise InputError(f"{self.title} has {split} files of its own. Remove `{split}`")
        whole = lengths["train"]
        if "test" not in lengths:
            donor, usual = ("val", 0.5) if "val" in lengths else ("train", _USUAL_SHARE)
            lengths["test"] = _count(self.test or usual, lengths[donor])
            lengths[donor] -= lengths["test"]
        if "val" not in lengths:
            lengths["val"] = _count(self.val or _USUAL_SHARE, whole)
            lengths["train"] -= lengths["val"]
        val, test = lengths["train"], lengths["train"] + lengths["val"]
        return {
            "train": range(val),
            "val": range(val, test),
            "test": range(test, len(corpus.tokens)),
        }

    def _files(self, paths: Paths) -> list[Path]:
        if self.name is not None:
            folder = DataFolder(self.name, paths)
            return _texts_in(folder)[:1] or [BUILT_IN_TEXTS[self.name].into(folder)]
        if not (path := paths.resolve(self.title)).exists():
            raise InputError(
                f"{path} does not exist. `text` is a file or folder that every node sees, "
                "and a relative path starts from the suite's folder"
            )
        files = [
            file for file in map(Path, visible_files(path)) if file.name.lower() not in _LITTER
        ]
        if not files:
            raise InputError(f"{path} is empty. Put text files or .bin token files in it")
        return [file for file in files if _holds_tokens(file)] or files

    def _tokenizer_file(self, paths: Paths) -> Path | None:
        if self.tokenizer is None or self.tokenizer in _OURS:
            return None
        path = paths.resolve(self.tokenizer)
        if (path / "tokenizer.json").is_file():
            return path / "tokenizer.json"
        return path if path.suffix.lower() == ".json" else None

    def _entry(self, paths: Paths) -> CacheEntry:
        sources = [*self._files(paths), *filter(None, [self._tokenizer_file(paths)])]
        settings = [_CACHE_FORMAT, self.tokenizer, self.dtype]
        return CacheEntry.of(paths.cache_dir, self.name or "text", sources, settings)

    def _build(self, folder: Path, paths: Paths) -> None:
        files = self._files(paths)
        are_tokens = _holds_tokens(files[0])
        if are_tokens and self.tokenizer in _OURS:
            raise InputError(f"{files[0]} holds tokens already. Remove `tokenizer`")
        splits = {"train": files}
        if len(files) > 1:
            splits = by_split(files, paths.resolve(self.title), strict=are_tokens)
        pretrained = None
        if self.tokenizer not in (None, *_OURS):
            pretrained = Pretrained(self._tokenizer_file(paths) or str(self.tokenizer))
        with progress_bar(f"Reading the tokens of {self.title}", None):
            if are_tokens:
                found = {n: [token_file(one, self.dtype) for one in splits[n]] for n in splits}
                index_tokens(folder, found, pretrained)
            else:
                write_text(folder, splits, pretrained or self._own_tokenizer(files))

    def _own_tokenizer(self, files: list[Path]) -> Tokenizer:
        return Bytes() if self.tokenizer == "bytes" else Characters(read_text(files))


def _texts_in(folder: DataFolder) -> list[Path]:
    files = (Path(file) for root in folder.local() for file in visible_files(root))
    return [file for file in files if file.name == "input.txt" or "shakespeare.txt" in file.name]


def _holds_tokens(file: Path) -> bool:
    return file.suffix.lower() == ".bin"


def _count(share: float, tokens: int) -> int:
    return share if isinstance(share, int) else math.ceil(round(share * tokens, 6))
