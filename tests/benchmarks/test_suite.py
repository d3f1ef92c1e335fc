import codecs
from pathlib import Path

import pytest

from benchmarks import builtin
from benchmarks.builtin.member_modes import member_modes
from benchmarks.errors import InputError
from benchmarks.suite import load_suite

PLAIN = "name: café\nseeds: 2\ntasks:\n  - digits\nmodes:\n  - {use: adamw, args: {lr: 3e-3}}\n"


def test_a_count_of_ten_gives_the_papers_seeds(write):
    suite = load_suite(write("tasks: [digits]\nmodes: [adamw]\nseeds: 10")).suite
    assert suite.seeds == (
        *(2746317213, 1181241943, 958682846, 3163119785, 1812140441),
        *(127978094, 939042955, 2340505846, 946785248, 2530876844),
    )


def test_use_amends_a_built_in_and_keeps_the_rest(write):
    text = """
        tasks:
          - {name: short, use: mnist, epochs: 25, model: {widths: [8]}, validation: {seed: trial}}
          - {name: other, use: mnist, model: {name: resnet}, margin: 0.5%}
        modes:
          - {use: adamw, optimizer: AdamW, args: {lr: 3e-3}}
          - {name: plain, use: adamw, optimizer: Yogi}
    """
    suite = load_suite(write(text)).suite
    short, other = suite.tasks
    assert (short.epochs, short.batch_size, short.model.name, short.model.args["widths"]) == (
        25,
        256,
        "mlp",
        [8],
    )
    assert (short.validation.size, short.validation.seed) == (5000, "trial")
    assert other.model.args == {"depth": 20, "width": 16}
    assert (other.margin.size, other.margin.relative) == (0.005, True)
    assert suite.modes[0].args == {"lr": 0.003, "weight_decay": 0.06}
    assert (suite.modes[1].optimizer, suite.modes[1].args) == ("yogi", {})
    assert (suite.name, suite.baseline_name) == ("suite", "adamw")


@pytest.mark.parametrize(
    ("name", "trials"),
    [
        ("quickstart", 30),
        ("optiroulette", 200),
        ("optiroulette-mini", 30),
        ("optiroulette-fast", 126),
        ("ror", 640),
        ("nightly", 60),
    ],
)
def test_built_in_suites_have_their_stated_size(name, trials):
    suite = load_suite(name).suite
    assert len({task.name for task in suite.tasks}) * len(suite.modes) * len(suite.seeds) == trials


def test_every_built_in_task_and_mode_fits_every_other(write):
    tasks, modes = (
        list(builtin.definitions("tasks")),
        [*builtin.definitions("modes"), *member_modes()],
    )
    suite = load_suite(write(f"tasks: {tasks}\nmodes: {modes}\ntuning: {{trials: 1}}")).suite
    assert all(suite.search_points(mode) for mode in suite.modes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("seds: 3", "suite.yaml:3: seds: unknown key 'seds'. Did you mean 'seeds'?"),
        (
            "modes: [adamw, sgd, {name: x, optimizer: adamww}]",
            "modes[2].optimizer: unknown optimizer 'adamww'. Did you mean 'adamw'?",
        ),
        ("modes: ['own.py:Own']", "needs a block: {name: mine, optimizer: 'own.py:Own'}"),
        ("modes: [roulete]", "modes[0]: unknown mode 'roulete'. Did you mean 'roulette'?"),
        ("modes: [{use: sgd, average: 0.999}]", "modes[0].average: an average's window is a share"),
        ("tasks: [minst]", "tasks[0]: unknown task 'minst'. Did you mean 'mnist'?"),
        (
            "tasks: [{use: digits, epoch: 3}]",
            "tasks[0].epoch: unknown key 'epoch'. Did you mean 'epochs'?",
        ),
        (
            "tasks: [{use: digits, epochs: 0}]",
            "tasks[0].epochs: should be greater than or equal to 1, not 0",
        ),
        (
            "tasks: [{use: digits, epochs: true}]",
            "tasks[0].epochs: should be a valid integer, not True",
        ),
        ("tasks: [{use: digits, precision: fp23}]", "Did you mean 'fp32'?"),
        (
            "tasks: [{use: digits, dataset: mnst}]",
            "tasks[0].dataset: unknown data set 'mnst'. Did you mean 'mnist'?",
        ),
        (
            "tasks: [{use: digits, dataset: {sise: 4}}]",
            "tasks[0].dataset.sise: unknown key 'sise'. Did you mean 'size'?",
        ),
        ("tasks: [{use: digits, targets: [95]}]", "write 0.95 for 95%"),
        ("tasks: [{use: digits, score: 'a.py:f'}]", "needs `direction`"),
        ("tasks: [{name: x, dataset: digits, epochs: 2}]", "tasks[0]: `model` is missing"),
        ("tasks: digits", "tasks: should be a list, not 'digits'"),
        ("tasks: []", "tasks: should have at least 1 item"),
        ("modes: [adamw, adamw]", "modes[1]: 'adamw' is listed twice"),
        ("modes: [{use: adamw, schedule: cosin}]", "Did you mean 'cosine'?"),
        ("modes: [{use: adamw, schedule: step}]", "`step` needs `at`"),
        (
            "modes: [{use: roulette, args: {warmup_epoch: 2}}]",
            "args.warmup_epoch: unknown key 'warmup_epoch'. Did you mean 'warmup_epochs'?",
        ),
        (
            "modes: [{use: roulette, args: {switch_probability: 2}}]",
            "args.switch_probability: Input should be less than or equal to 1",
        ),
        (
            "modes: [{use: roulette, args: {pool: [lionn]}}]",
            "args.pool[0]: unknown optimizer 'lionn'. Did you mean 'lion'?",
        ),
        (
            "modes: [{use: roulette, args: {warmup_epochs: 50}}]",
            "takes 50 epochs, and the task has only 50",
        ),
        ("modes: [{use: adamw, search: {lr: {uniform: [2, 1]}}}]", "the lower bound comes first"),
        (
            "modes: [{use: adamw, per_task: {digit: {lr: 1}}}]",
            "unknown task 'digit'. Did you mean 'digits'?",
        ),
        ("baseline: adam", "baseline: unknown mode 'adam'. Did you mean 'adamw'?"),
        ("modes: [{use: sgd, args: {nesterov: no}}]", "args.nesterov: no is text in YAML 1.2"),
        ("modes: [{use: sgd, args: {lr: '3e-3'}}]", "args.lr: should be a number"),
        ("modes: [{use: sgd, args: {lr: true}}]", "args.lr: should be a number"),
        ("modes: [{name: x, optimizer: torch.optim.AdamW}]", "needs a colon: torch.optim:AdamW"),
        ("seeds: !!bool x", "not valid YAML"),
        ("seeds: 0", "seeds: give a count from 1 to 10,000"),
        ("seeds: [1, 1]", "seeds[1]: 1 is listed twice"),
        ("seeds: [-1]", "seeds[0]: should be greater than or equal to 0"),
        ("resources: {gpus: 2}", "resources.gpus: should be less than or equal to 1"),
    ],
)
def test_a_fault_is_refused_once_with_its_place_and_the_way_out(write, change, message):
    lines = {
        "tasks": "tasks: [digits]",
        "modes": "modes: [adamw]",
        change.partition(":")[0]: change,
    }
    with pytest.raises(InputError) as refusal:
        load_suite(write("\n".join(lines.values())))
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + PLAIN.encode(),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n").encode(),
        f"---\n# a comment\n{PLAIN}\n\n".encode(),
    ],
)
def test_a_suite_reads_the_same_however_it_was_saved(write, tmp_path, content):
    (tmp_path / "other.yaml").write_bytes(content)
    assert load_suite(str(tmp_path / "other.yaml")).suite == load_suite(write(PLAIN)).suite


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "a suite is a block of keys"),
        (b"tasks:\n\t- digits", "indented with spaces"),
        (b"seeds: 1\nseeds: 2", 'duplicate key "seeds"'),
        (PLAIN.encode("latin-1"), "not valid YAML in UTF-8"),
        (b"#" * (2**20 + 1), "over 1 MiB"),
        (b"tasks: " + b"[" * 5000, "not valid YAML"),
        (
            b"a: &a [1, 1]\n"
            + b"".join(b"%c: &%c [*%c, *%c]\n" % (c + 1, c + 1, c, c) for c in range(97, 122)),
            "expands to over",
        ),
    ],
    ids=["empty", "tabs", "repeated key", "latin-1", "huge", "deep", "aliases"],
)
def test_an_unreadable_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "bad.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_suite(str(tmp_path / "bad.yaml"))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"use": "digits", "steps": 90}, {"epochs": None, "steps": 90}),
        ({"use": "shakespeare", "epochs": 2}, {"epochs": 2, "steps": None, "eval_every": None}),
        ({"use": "digits", "workload": "a.py:f"}, {"dataset": None, "model": None, "epochs": 50}),
        ({"name": "mnist", "workload": "a.py:f", "steps": 9}, {"batch_size": 128, "targets": ()}),
    ],
)
def test_another_budget_or_workload_displaces_the_built_ins(change, expected):
    (task,) = load_suite({"tasks": [change], "modes": ["adamw"]}).suite.tasks
    assert {key: getattr(task, key) for key in expected} == expected


def test_a_text_file_displaces_the_built_in_text():
    change = {"use": "shakespeare", "dataset": {"text": "mine.txt"}}
    (task,) = load_suite({"tasks": [change], "modes": ["adamw"]}).suite.tasks
    assert (task.dataset.name, str(task.dataset.text), task.model.name) == (None, "mine.txt", "gpt")


@pytest.mark.parametrize("name", ["soap", "ademamix", "prodigy", "schedule-free", "MARS"])
def test_todays_optimizers_are_modes_with_a_range_to_search(name):
    (mode,) = load_suite({"tasks": ["digits"], "modes": [name]}).suite.modes
    low, high = mode.search["lr"].loguniform
    assert low < (1 if name == "prodigy" else 3e-3) < high


def test_a_mistyped_suite_name_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'quickstart'"):
        load_suite("quikstart")


def test_the_examples_in_the_docs_are_valid_suites():
    examples = [
        path for path in Path("docs/examples").rglob("*.yaml") if "kuberay" not in path.name
    ]
    assert len(examples) >= 3
    assert all(load_suite(str(path)).suite.modes for path in examples)
