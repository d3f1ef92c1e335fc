"""A text in tokens, as it is cached. Nothing in it depends on a trial."""

import hashlib
import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.errors import InputError
from benchmarks.workloads.text.tokenizing import Pretrained, Tokenizer, read_text
from benchmarks.workloads.text.tokens import TokenFile, Tokens

_SIZES, _TOKENIZER = "bytes.bin", "tokenizer.json"


class Corpus:
    def __init__(self, folder: Path) -> None:
        about = json.loads((folder / "about.json").read_text())
        splits = {
            split: [TokenFile(str(folder / path), *rest) for path, *rest in files]
            for split, files in about["splits"].items()
        }
        self._folder = folder
        self.tokens = Tokens([file for files in splits.values() for file in files])
        self.lengths = {split: len(Tokens(files)) for split, files in splits.items()}
        """Of the splits that the files have, in the order in which they lie in `tokens`."""
        self.vocabulary: int = about["vocabulary"]
        self.fingerprint: str = about["fingerprint"]

    def bytes_in(self, starts: Iterable[int], length: int) -> int | None:
        """The bytes of text that these windows stand for, if that is known."""
        if (sizes := self._folder / _SIZES).exists():
            file = TokenFile(str(sizes), "uint16", len(self.tokens))
            return int(Tokens([file]).windows(starts, length).sum())
        if self._decoder is None:
            return None
        return self._decoder.bytes_in(self.tokens.windows(starts, length))

    @cached_property
    def _decoder(self) -> Pretrained | None:
        path = self._folder / _TOKENIZER
        return Pretrained(path) if path.exists() else None


def write_text(folder: Path, splits: dict[str, list[Path]], tokenizer: Tokenizer) -> None:
    dtype = np.min_scalar_type(max(tokenizer.vocabulary - 1, 0))
    written = {}
    with (folder / _SIZES).open("wb") as sizes:
        for split, files in splits.items():
            with (folder / f"{split}.bin").open("wb") as ids:
                for tokens, bytes_of_each in tokenizer.encode(read_text(files)):
                    ids.write(tokens.astype(dtype).data)
                    sizes.write(bytes_of_each.astype(np.uint16).data)
                length = ids.tell() // dtype.itemsize
            written[split] = [TokenFile(f"{split}.bin", dtype.name, length)]
    _describe(folder, written, tokenizer.vocabulary)


def index_tokens(
    folder: Path, splits: dict[str, list[TokenFile]], tokenizer: Pretrained | None
) -> None:
    """The files stay where they are."""
    if tokenizer:
        tokenizer.save(folder / _TOKENIZER)
    _describe(folder, splits, tokenizer.vocabulary if tokenizer else None)


def _describe(folder: Path, splits: dict[str, list[TokenFile]], vocabulary: int | None) -> None:
    content, highest = hashlib.sha256(), 0
    for split, files in splits.items():
        content.update(split.encode())
        for file in files:
            for block in Tokens([file._replace(path=str(folder / file.path))]).blocks():
                content.update(block.astype("<u4").data)
                highest = max(highest, int(block.max()))
            if vocabulary and highest >= vocabulary:
                raise InputError(
                    f"{file.path} has the token {highest:,}, and its tokenizer has only "
                    f"{vocabulary:,}. Give the `tokenizer` that wrote it, or none"
                )
    vocabulary = vocabulary or highest + 1
    content.update(str(vocabulary).encode())
    about = {"splits": splits, "vocabulary": vocabulary, "fingerprint": content.hexdigest()[:16]}
    (folder / "about.json").write_text(json.dumps(about))
