"""The roulette under real trainers, which know nothing of it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from roulette_core import Roulette

EPOCHS, BATCH, STEPS_PER_EPOCH = 6, 16, 5


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    for switch in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(switch, "1")


def roulette(params, steps_per_epoch=STEPS_PER_EPOCH, **settings):
    total = EPOCHS * steps_per_epoch
    return Roulette(
        params, steps_per_epoch=steps_per_epoch, total_steps=total, warmup_epochs=2, **settings
    )


def rows(problem):
    pairs = zip(problem.inputs.flatten(0, 1), problem.labels.flatten(), strict=True)
    return [{"inputs": inputs, "labels": label} for inputs, label in pairs]


def loss_of(model, inputs, labels):
    return nn.functional.cross_entropy(model(inputs), labels)


def assert_resumes(train, new_problem):
    """`train(problem, resume)` checkpoints after epoch 4 of 6, or resumes from there."""
    whole, resumed = new_problem(), new_problem()
    events = train(whole, False).pop_events()
    switches = [event for event in events if event.kind == "switch"]
    assert [event.epoch for event in switches] == [1, 3, 4, 5, 6]
    assert [event.member == "sgd" for event in switches] == [True] + [False] * 4
    assert train(resumed, True).pop_events() == events
    assert torch.equal(resumed.weights(), whole.weights())
    return whole, events


@pytest.mark.filterwarnings("ignore:::lightning")
def test_lightning_switches_scores_checkpoints_and_resumes(new_problem, tmp_path):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            return loss_of(self.model, **batch)

        def validation_step(self, batch):
            self.log("val_loss", loss_of(self.model, **batch), batch_size=BATCH)

        def on_validation_epoch_end(self):
            self.optimizers().end_epoch(self.trainer.callback_metrics["val_loss"])

        def configure_optimizers(self):
            per_epoch = self.trainer.estimated_stepping_batches // self.trainer.max_epochs
            return roulette(self.parameters(), per_epoch, direction="min")

    def train(problem, resume):
        saving = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "saved", every_n_epochs=4)
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=EPOCHS,
            callbacks=[saving],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        loader = DataLoader(rows(problem), BATCH)
        checkpoint = tmp_path / "saved.ckpt" if resume else None
        trainer.fit(Module(problem.model), loader, loader, ckpt_path=checkpoint)
        return trainer.optimizers[0]

    whole, events = assert_resumes(train, new_problem)
    assert [event.epoch for event in events if event.kind == "reward"] == [2, 3, 4, 5, 6]
    plain = new_problem()
    assert torch.equal(whole.weights(), plain.train(roulette(plain.params), 30))


def test_accelerate_switches_with_accumulation_checkpoints_and_resumes(new_problem, tmp_path):
    from accelerate import Accelerator

    def train(problem, resume):
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
        inner = roulette(problem.params, steps_per_epoch=3)  # five batches, in pairs
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(inner, 18)
        model, optimizer, loader, schedule = accelerator.prepare(
            problem.model, inner, DataLoader(rows(problem), BATCH), schedule
        )
        if resume:
            accelerator.load_state(tmp_path)
        for epoch in range(5 if resume else 1, EPOCHS + 1):
            for batch in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(loss_of(model, **batch))
                    optimizer.step()
                    schedule.step()
                    optimizer.zero_grad()
            if epoch == 4:
                accelerator.save_state(tmp_path)
        return inner

    assert_resumes(train, new_problem)


def test_the_hugging_face_trainer_switches_checkpoints_and_resumes(new_problem, tmp_path):
    from transformers import Trainer, TrainingArguments

    class WithLoss(nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, inputs, labels):
            return {"loss": loss_of(self.model, inputs, labels)}

    def train(problem, resume):
        arguments = TrainingArguments(
            tmp_path,
            num_train_epochs=EPOCHS,
            per_device_train_batch_size=BATCH,
            weight_decay=0.06,
            save_steps=4 * STEPS_PER_EPOCH + 2,
            use_cpu=True,
            report_to="none",
            disable_tqdm=True,
        )
        settings = {"steps_per_epoch": STEPS_PER_EPOCH, "total_steps": 30, "warmup_epochs": 2}
        trainer = Trainer(
            WithLoss(problem.model),
            arguments,
            train_dataset=rows(problem),
            optimizer_cls_and_kwargs=(Roulette, settings),
        )
        trainer.train(resume_from_checkpoint=str(tmp_path / "checkpoint-22") if resume else None)
        return trainer.optimizer.optimizer

    assert_resumes(train, new_problem)


def test_two_ranks_end_with_equal_weights_whatever_their_seeds_and_scores(tmp_path):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    script = Path(__file__).with_name("two_ranks.py")
    subprocess.run([sys.executable, script, tmp_path], env=environment, check=True, timeout=300)
    ranks = [torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1)]
    for first, second in zip(*ranks, strict=True):
        assert "replacement" in first["events"]
        assert first["events"] == second["events"]
        assert torch.equal(first["weights"], second["weights"])
