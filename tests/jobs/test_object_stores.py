"""Stores on S3 and GCS, behind a proxy that fails and meddles."""

import itertools
import random
import time
from collections import defaultdict
from urllib.parse import parse_qs, urlsplit

import pytest

from analysis.errors import StudyError
from analysis.store import Files, Store, remote
from analysis.store.files import StoreOutage
from ray_jobs.study.lease import lease
from tests.jobs import services
from tests.jobs.studies import TINY, numbers


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with services.s3_store(tmp_path_factory.mktemp("s3")) as uri:
        yield uri


@pytest.fixture(scope="module")
def gcs(tmp_path_factory):
    with services.gcs_store(tmp_path_factory.mktemp("gcs")) as uri:
        yield uri


@pytest.mark.parametrize("size", [None, 0, 10, 1000, 3_000_000])
def test_a_file_rewritten_or_removed_during_a_read_is_read_whole(s3, size):
    direct, later = Files.at(s3), None if size is None else b"n" * size
    direct.write("file", b"o" * 100)

    def rewrite(method, path):
        if method == "GET":
            direct.remove("file") if later is None else direct.write("file", later)

    with services.through_a_proxy(s3, rewrite) as uri:
        assert Files.at(uri).read("file") == later


def test_a_file_that_is_rewritten_and_put_back_during_a_read_is_not_torn(s3):
    direct, versions = Files.at(s3), [b"o" * 100, b"n" * 1000, b"o" * 100]

    def rewrite(method, path):
        if versions:
            direct.write("file", versions.pop())

    with services.through_a_proxy(s3, rewrite) as uri:
        assert Files.at(uri).read("file") == b"o" * 100


def test_a_run_outlasts_bursts_of_every_kind_of_error(s3, write, roulette, no_report):
    generator, faults, seen = random.Random(0), [], set()

    def flake(method, path):
        # Four in a row are more than Arrow's own three attempts.
        if not faults and generator.random() < 0.05:
            faults.extend([(500, 503, "drop", "lose", "cut")[len(seen) % 5]] * 4)
            seen.add(generator.random())
        return faults.pop() if faults else None

    write(TINY)
    roulette("run", "suite.yaml", "--no-ray")
    with services.through_a_proxy(s3, flake) as uri:
        assert roulette("run", "suite.yaml", "--no-ray", "--store", uri).code == 0
        assert "4 of 4 ended" in roulette("status", "tiny", "--store", uri).out
    assert len(seen) >= 5
    assert numbers(store=s3) == numbers()


def test_an_upload_that_fails_in_its_second_part_never_shows_its_first(s3):
    direct, content, shown = Files.at(s3), random.Random(0).randbytes(12 * 2**20), set()
    failures = iter([500] * 4)

    def fail(method, path):
        shown.add(len(direct.read("large") or b""))
        return next(failures, None) if "partNumber=2" in path else None

    with services.through_a_proxy(s3, fail) as uri:
        Files.at(uri).write("large", content)
    assert (next(failures, None), direct.read("large") == content) == (None, True)
    assert shown <= {0, len(content)}


def test_a_refusal_is_not_tried_again_and_an_outage_is_named(s3, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_SECONDS", 0.2)
    answer, requests = [None], []
    with services.through_a_proxy(s3, lambda *one: requests.append(one) or answer[0]) as uri:
        files = Files.at(uri)
        files.write("file", b"content")
        answer[0] = 403
        with pytest.raises(StudyError, match="cannot read s3://bucket/results/file") as refusal:
            files.read("file")
        assert (refusal.type, len(requests)) == (StudyError, 2)
        answer[0] = 503
        with pytest.raises(StoreOutage, match="cannot write s3://bucket/results/file"):
            files.write("file", b"other")


def test_on_gcs_studies_are_listed_and_no_object_is_written_twice_in_a_second(
    gcs, write, roulette, no_report
):
    writes = defaultdict(list)

    def note(method, path):
        if method == "POST":
            writes[parse_qs(urlsplit(path).query)["name"][0]].append(time.time())

    write(TINY)
    with services.through_a_proxy(gcs, note) as uri:
        assert roulette("run", "suite.yaml", "--no-ray", "--store", uri).code == 0
        with lease(Store(uri).study("tiny"), print) as held:
            assert held.stands()
        assert not held.stands()
    gaps = [b - a for times in writes.values() for a, b in itertools.pairwise(times)]
    assert min(gaps) >= 1
    assert Store(gcs).names() == ["tiny"]
    assert roulette("history", "tiny", "--store", gcs).code == 0
