import gzip
import tracemalloc

import numpy as np
import pytest
import tokenizers
from pydantic import ValidationError

from benchmarks.errors import InputError
from benchmarks.workloads.text.source import TextSource

pytestmark = pytest.mark.quick

TEXT = "".join(f"Line {n}: naïve  café, €{n % 7} 🙂\n" + "\n" * (n % 3) for n in range(60))


@pytest.fixture
def read(suite_paths):
    """Each split's tokens."""

    def read(text="a.txt", **settings):
        source = TextSource(text=text, **settings)
        corpus = source.open(suite_paths)
        spans = source.splits(corpus).items()
        return {n: corpus.tokens.windows([s.start], len(s))[0].tolist() for n, s in spans}

    return read


@pytest.fixture
def save(tmp_path):
    def save(content, name="a.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return save


@pytest.fixture
def bpe(tmp_path):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([TEXT], vocab_size=280, show_progress=False)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tokenizer


def whole(splits):
    return [token for tokens in splits.values() for token in tokens]


def ids(*ends, dtype="<u2"):
    return np.arange(*ends, dtype=dtype).tobytes()


def with_header(tokens, count):
    return np.array([20240520, 1, count] + [0] * 253, "<u4").tobytes() + tokens


def test_characters_are_numbered_in_order_and_split_90_5_5(save, read):
    save(text := TEXT[:1000])
    alphabet, splits = sorted(set(text)), read()
    decoded = ["".join(alphabet[token] for token in tokens) for tokens in splits.values()]
    assert decoded == [text[:900], text[900:950], text[950:]]


def test_bytes_are_the_utf_8_and_shares_may_be_counts(save, read):
    save(TEXT)
    splits = read(tokenizer="bytes", val=30, test=20)
    assert bytes(whole(splits)) == TEXT.encode()
    assert (len(splits["val"]), len(splits["test"])) == (30, 20)


def test_a_tokenizer_gives_in_pieces_what_it_gives_for_the_whole(save, read, bpe, suite_paths):
    save(text := TEXT * 20)
    tokens = whole(read(tokenizer="tokenizer.json"))
    assert tokens == bpe.encode(text).ids
    corpus = TextSource(text="a.txt", tokenizer="tokenizer.json").open(suite_paths)
    assert corpus.bytes_in([0], len(tokens)) == len(text.encode())


@pytest.mark.parametrize(
    "files",
    [
        {"b/a.txt": TEXT.replace("\n", "\r\n")},
        {"b/a.txt": "\ufeff" + TEXT},
        {"b/a.txt.gz": gzip.compress(TEXT.encode())},
        {"b/1 the test.txt": TEXT[:99], "b/2/more.md": TEXT[99:], "b/.DS_Store": b"\0"},
    ],
    ids=["windows", "byte-order mark", "gzip", "folder"],
)
def test_how_a_text_is_saved_changes_nothing(save, open_text, files):
    for name, content in {"a.txt": TEXT, **files}.items():
        save(content, name)
    assert open_text(text="b").fingerprint() == open_text().fingerprint()


def test_an_edit_changes_the_fingerprint(save, open_text):
    save(TEXT)
    before = open_text().fingerprint()
    save(TEXT.replace("Line 1:", "Line 2:"))
    assert open_text().fingerprint() != before


def test_text_files_that_name_their_splits_are_those_splits(save, read):
    for name in ("test", "train", "valid"):
        save(name, f"b/wiki.{name}.txt")
    found = {split: bytes(tokens) for split, tokens in read("b", tokenizer="bytes").items()}
    assert found == {"train": b"train", "val": b"valid", "test": b"test"}


def test_nanogpts_val_file_is_halved_and_its_other_files_are_passed_over(save, read):
    for name, content in {"train.bin": ids(100), "val.bin": ids(100, 120), "meta.pkl": "x"}.items():
        save(content, f"b/{name}")
    assert read("b") == {
        "train": [*range(100)],
        "val": [*range(100, 110)],
        "test": [*range(110, 120)],
    }


def test_shards_with_headers_are_read_end_to_end(save, read):
    save(with_header(ids(50), 50), "b/fineweb_train_000001.bin")
    save(with_header(ids(50, 100), 50), "b/fineweb_train_000002.bin")
    assert whole(read("b")) == [*range(100)]


def test_32_bit_tokens_need_their_dtype(save, read):
    save(ids(70_000, 70_100, dtype="<u4"), "a.bin")
    with pytest.raises(InputError, match="seems to hold 32-bit tokens"):
        read("a.bin")
    assert whole(read("a.bin", dtype="uint32")) == [*range(70_000, 70_100)]


def test_a_tokenizer_counts_the_bytes_of_token_files(save, bpe, suite_paths):
    tokens = bpe.encode(TEXT).ids
    save(np.array(tokens, "<u2").tobytes(), "a.bin")
    corpus = TextSource(text="a.bin", tokenizer="tokenizer.json").open(suite_paths)
    assert corpus.bytes_in([0], len(tokens)) == len(TEXT.encode())
    assert TextSource(text="a.bin").open(suite_paths).bytes_in([0], 5) is None


def test_the_built_in_text_is_found_or_else_to_be_downloaded(save, suite_paths):
    source = TextSource(name="shakespeare")
    assert source.needed(suite_paths).startswith("download https://")
    save(TEXT, "data/shakespeare/input.txt")
    assert len(source.open(suite_paths).tokens) == len(TEXT)
    assert source.needed(suite_paths) is None


@pytest.mark.parametrize(
    ("files", "dataset", "message"),
    [
        ({"a.txt": "café".encode("latin-1") * 99}, {}, "a.txt is not UTF-8 text"),
        ({"a.txt": TEXT.encode("utf-16")}, {}, "a.txt is not UTF-8 text"),
        ({"a.txt": ("plain" * 99).encode("utf-16-le")}, {}, "NUL characters"),
        (
            {"a.txt": TEXT[:160]},
            {},
            "val split has 8 of its 160 tokens, and a context of 8 needs 9",
        ),
        ({"a.txt": ""}, {}, "too short"),
        ({"a.txt": "a" * 999}, {}, "vocabulary of 1,"),
        ({"a.txt": TEXT}, {"vocabulary": 5}, "the model takes 2 to 5"),
        ({"a.txt": TEXT}, {"val": 0.6, "test": 0.6}, "train split has 0 of"),
        ({"a.txt": TEXT}, {"tokenizer": "absent.json"}, "cannot load the tokenizer"),
        ({}, {}, "a.txt does not exist"),
        ({"b/.hidden": ""}, {"text": "b"}, "b is empty"),
        ({"a.bin": ids(999) + b"\0"}, {"text": "a.bin"}, "not a whole file"),
        ({"a.bin": with_header(ids(50), 99)}, {"text": "a.bin"}, "not a whole file"),
        ({"a.bin": ids(999)}, {"text": "a.bin", "tokenizer": "bytes"}, "holds tokens already"),
        ({"b/train.bin": ids(99), "b/x.bin": ids(99)}, {"text": "b"}, "x.bin names no split"),
        ({"b/val.bin": ids(99), "b/test.bin": ids(99)}, {"text": "b"}, "no file with train"),
        (
            {"b/train.txt": TEXT, "b/test.txt": TEXT, "b/README": "x"},
            {"text": "b"},
            "README names no split",
        ),
        ({"b/train.bin": ids(99), "b/val.bin": ids(99)}, {"text": "b", "val": 9}, "Remove `val`"),
    ],
)
def test_unusable_files_are_refused_with_the_cause(save, open_text, files, dataset, message):
    for name, content in files.items():
        save(content, name)
    with pytest.raises(InputError, match=message):
        open_text(**dataset)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tokenizer": "chars"}, "Did you mean 'characters'"),
        ({"model": "mlp"}, "mlp takes no text"),
        ({"model": "mine.py:build"}, "give `context`"),
    ],
)
def test_a_slip_in_the_task_is_refused_before_any_file_is_read(open_text, settings, message):
    with pytest.raises(ValidationError, match=message):
        open_text(**settings)


def test_memory_does_not_grow_with_the_text(save, open_text):
    def peak(megabytes):
        save("0123456789" * 100_000 * megabytes)
        tracemalloc.start()
        open_text()
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(12) < peak(3) + 1_000_000
