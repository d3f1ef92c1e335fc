import math
import subprocess
import sys

import numpy as np
import pytest
import torch

from roulette_core import MEMBERS, Member, ResamplingSettings, Roulette, RouletteSettings, improves

pytestmark = pytest.mark.quick


def test_a_string_means_the_presets_member_before_the_librarys_defaults():
    adamw, yogi = RouletteSettings(pool=["AdamW", "yogi"]).pool
    assert adamw.args == {"lr": 1e-3, "weight_decay": 0.06}
    assert yogi == Member(name="yogi", optimizer="yogi")


def test_a_mapping_without_optimizer_changes_the_named_members_arguments():
    member = Member.model_validate({"name": "lion", "args": {"lr": 1e-4}})
    assert member.args == {"lr": 1e-4, "betas": (0.9, 0.99)}
    assert MEMBERS["lion"].args["lr"] == 1e-5


def test_a_preset_gives_way_to_what_is_stated():
    fast = RouletteSettings(preset="fast")
    assert (fast.warmup_epochs, fast.active()) == (1, ["muon"])
    longer = RouletteSettings(preset="fast", warmup_epochs=5)
    assert (longer.warmup_epochs, longer.pool) == (5, fast.pool)


def test_a_class_is_a_member_under_its_own_name():
    assert RouletteSettings(pool=[torch.optim.Adamax]).pool[0].name == "adamax"


@pytest.mark.parametrize("kind", [RouletteSettings, ResamplingSettings])
def test_settings_survive_json(kind):
    text = kind().model_dump_json()
    assert kind.model_validate_json(text).model_dump_json() == text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pool": ["adamww"]}, "Did you mean 'adamw'"),
        ({"preset": "quick"}, "'paper' or 'fast'"),
        ({"pool": []}, "at least 1"),
        ({"pool": ["adam", "adam"]}, "lists 'adam' twice"),
        ({"pool": ["sgd"], "backups": []}, "none could be drawn"),
        ({"warmup_optimizer": {"name": "adam", "args": {"lr": 1}}}, "two different members"),
        ({"blocked": ["yogi"]}, "not a member"),
        ({"preferred_swaps": {"adam": ["yogi"]}}, "not a member"),
        ({"warmup_epochs": -1}, "greater than or equal to 0"),
        ({"switch_probability": 1.5}, "less than or equal to 1"),
        ({"catastrophic_drop": math.inf}, "finite"),
        ({"warmup_epoch": 3}, "Extra inputs"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        RouletteSettings(**settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"eps": 0.1}, r"^eps: .* pool=\[{'name': 'adamw', 'args': {'eps': 0.1}}, ...]$"),
        ({"pool": ["adamww"]}, r"^pool.0: unknown optimizer 'adamww'. Did you mean 'adamw'\?$"),
        ({"pool": ["mine.py:Mine"]}, r"^pool.0: .* import path.* Pass the class.$"),
    ],
)
def test_the_roulette_refuses_a_setting_in_one_line(settings, message):
    with pytest.raises(ValueError, match=message):
        Roulette([torch.ones(1)], total_steps=10, **settings)


def test_scouts_cannot_outlast_their_round():
    with pytest.raises(ValueError, match="more than round_epochs"):
        ResamplingSettings(scout_epochs=4)


def test_earliest_warmup_end_counts_the_scores_that_a_plateau_needs():
    assert RouletteSettings().earliest_warmup_end() == 17
    assert RouletteSettings(warmup="plateau", plateau_window=12).earliest_warmup_end() == 12


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_a_delta_of_one_image_takes_two_more_correct(precision):
    def gains(extra):
        accuracy = (np.arange(5001, dtype=precision) / 5000).tolist()
        return [
            improves(score, best, direction="max", min_delta=0.0002)
            for score, best in zip(accuracy[extra:], accuracy, strict=False)
        ]

    assert not any(gains(1))
    assert all(gains(2))


@pytest.mark.parametrize(
    ("score", "best", "expected"),
    [
        (0.23998, 0.24, True),
        (0.23999, 0.24, False),
        (0.25, 0.24, False),
        (5.0, math.inf, True),
        (math.nan, 0.24, False),
        (-math.inf, 0.24, False),
        (0.1, math.nan, False),
    ],
)
def test_a_loss_improves_by_falling_more_than_delta(score, best, expected):
    assert improves(score, best, direction="min", min_delta=1e-5) is expected


def test_settings_load_without_torch():
    code = "import sys, roulette_core as r; r.RouletteSettings(); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
