import re
import shutil
import subprocess
import sys
from pathlib import Path

from analysis.store import Store
from analysis.study import Study

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorials_script_reaches_a_tuned_verdict():
    script = re.search(r"```python\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.S)[1]
    assert len(script.splitlines()) < 25
    Path("job.py").write_text(script)
    done = subprocess.run([sys.executable, "job.py"], capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stderr

    study = Study.open(Store("results").folder("first"))
    searched = study.search.epochs.assign(mode=lambda rows: rows["mode"].str.split().str[0])
    for mode, rows in searched.groupby("mode"):
        assert rows["lr"].nunique() >= 5
        best = rows.loc[rows["val_loss"].idxmin(), "lr"]
        assert set(study.epochs.loc[study.epochs["mode"] == mode, "lr"]) == {best}
    assert set(study.epochs["step"]) == {50, 100, 150, 200}
    losses = study.metrics.query("split == 'test'").pivot(
        index="seed", columns="mode", values="value"
    )
    assert losses.shape == (5, 2)
    assert (losses < 1).all(axis=None)  # Guessing has 2.3.
    (verdict,) = study.report.verdicts
    assert " ".join(verdict.sentence.split()) in " ".join(done.stdout.split())
    assert Path("results/first/report/index.html").is_file()


def test_the_example_of_an_own_optimizer_and_model_learns(roulette, no_report):
    suite = Path(shutil.copytree(DOCS / "examples/own", "own"), "suite.yaml")
    shorter = suite.read_text().replace("epochs: 30", "epochs: 10")
    suite.write_text(shorter.replace("seeds: 5", "seeds: 1\ntuning: false"))
    assert roulette("run", suite, "--no-ray").code == 0
    study = Study.open(Store("results").folder("sign-momentum"))
    accuracies = study.metrics.query("split == 'test' and metric == 'accuracy'")
    assert sorted(accuracies["mode"]) == ["adamw", "roulette", "sign-momentum"]
    assert accuracies["value"].min() > 0.85
    assert set(study.trials["parameters"]) == {65 * 96 + 97 * 10}
