"""The `roulette` command. Each command imports its work when called, so that --help is quick."""

import os
import signal
import stat
import sys
import traceback
from typing import Annotated, Any, Literal, NoReturn

import typer
from typer.core import TyperGroup


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except EOFError as error:
            # Typer would take it for an abandoned prompt, and exit with a regression's code.
            raise RuntimeError(f"unexpected end of input: {error}") from error


app = typer.Typer(
    cls=_Commands,
    help="Compare neural-network optimizers on paired seeds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

BAD_INPUT, BROKEN = 2, 4

SuiteName = Annotated[
    str, typer.Argument(metavar="SUITE", help="A suite file, or a built-in suite's name.")
]
StudyName = Annotated[str, typer.Argument(metavar="STUDY", help="The study's name in the store.")]
StoreUri = Annotated[
    str,
    typer.Option(
        "--store", metavar="URI", envvar="ROULETTE_STORE", help="A folder or a pyarrow URI."
    ),
]
DataDir = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        envvar="ROULETTE_DATA_DIR",
        help="A folder or URI that holds data set NAME in NAME/.",
    ),
]
TrackingUri = Annotated[
    str | None,
    typer.Option(
        metavar="URI",
        envvar="MLFLOW_TRACKING_URI",
        help="MLflow. By default, mlflow.db in a local store.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_REFERENCE = "The reference study, or `pinned` for the suite's pinned one."
_STORE = "results"


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"roulette-bench {version('roulette-bench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    suite: SuiteName,
    store: StoreUri = _STORE,
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the suite's name.")
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Add the time to the study's name.")
    ] = False,
    data_dir: DataDir = None,
    tracking_uri: TrackingUri = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Give the trials, time and memory it will take.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Retrain stored trials whose settings differ.")
    ] = False,
    no_ray: Annotated[
        bool, typer.Option("--no-ray", help="Train in this process, without Ray or MLflow.")
    ] = False,
    against: Annotated[
        str | None, typer.Option(metavar="STUDY", help=f"Check afterwards. {_REFERENCE}")
    ] = None,
    reuse: Annotated[
        list[str] | None,
        typer.Option(metavar="STUDY", help="Copy the trials that this study has. Repeatable."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="[KIND=]NAME", help="Train only this task, mode or seed. Repeatable."),
    ] = None,
) -> None:
    """Train the trials that a suite's study lacks, then report."""
    from ray_jobs.executors.tune.private import is_private
    from ray_jobs.worker.supervisor import warm_up_ahead

    if not dry_run and (no_ray or is_private()):
        warm_up_ahead()
    from ray_jobs.cli import run
    from ray_jobs.cli.preview import preview
    from ray_jobs.study.driver import Request

    request = Request.of(
        suite,
        store=store,
        study=study,
        fresh=fresh,
        data_dir=data_dir,
        tracking_uri=tracking_uri,
        replace=replace,
        use_ray=not no_ray,
        reuse=reuse or (),
        only=only or (),
    )
    raise typer.Exit((preview if dry_run else run.train_and_report)(request, against))


@app.command()
def report(
    study: StudyName,
    other: Annotated[
        str | None, typer.Argument(metavar="[OTHER]", help="A second study, to set beside it.")
    ] = None,
    store: StoreUri = _STORE,
    as_json: AsJson = False,
    baseline: Annotated[
        str | None, typer.Option(metavar="MODE", help="Compare against this mode.")
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="[TASK=]VALUE", help="Use these targets. Repeatable."),
    ] = None,
) -> None:
    """Print a study's answer and write its report's files, or set two studies side by side."""
    from ray_jobs.cli import results

    if other is None:
        results.report(study, store, as_json, baseline, target or [])
    elif baseline or target:
        raise typer.BadParameter("--baseline and --target apply to one study's report, not to two")
    else:
        results.side_by_side(study, other, store, as_json)


@app.command("import")
def import_(
    source: Annotated[
        str, typer.Argument(metavar="FILE", help="CSV or Parquet; or an MLflow experiment's name.")
    ],
    study: Annotated[str, typer.Option(metavar="NAME", help="The new study's name.")],
    metric: Annotated[str, typer.Option(metavar="COLUMN", help="The test score to judge.")],
    direction: Annotated[Literal["max", "min"], typer.Option(help="Which way is better.")],
    baseline: Annotated[str, typer.Option(metavar="MODE", help="Compare against this mode.")],
    margin: Annotated[
        str, typer.Option(metavar="X", help="The largest difference that does not matter.")
    ] = "0.5%",
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=COLUMN", help="Where the task, mode, seed, epoch or step is. Repeatable."
        ),
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="The task, if all runs are of one.")
    ] = None,
    validation: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Score the evaluation at its best, not the last one."),
    ] = None,
    validation_direction: Annotated[
        Literal["max", "min"] | None, typer.Option(help="If that column's name does not say.")
    ] = None,
    short_runs: Annotated[
        Literal["stopped", "failed"] | None,
        typer.Option(help="What a run is that ends before its mode's other seeds."),
    ] = None,
    unpaired: Annotated[
        bool, typer.Option("--unpaired", help="Do not pair runs whose seeds are equal.")
    ] = False,
    zero_based: Annotated[
        bool, typer.Option("--zero-based", help="Epoch or step 0 is the first one trained.")
    ] = False,
    from_mlflow: Annotated[
        str | None, typer.Option(metavar="URI", help="The MLflow that holds the experiment.")
    ] = None,
    query: Annotated[
        str, typer.Option("--filter", metavar="QUERY", help="An MLflow search that picks the runs.")
    ] = "",
    encoding: Annotated[
        Literal["utf-8", "utf-16", "latin-1", "windows-1252"], typer.Option(help="A CSV file's.")
    ] = "utf-8",
    decimal: Annotated[
        Literal[".", ","] | None, typer.Option(help="The decimal mark, if the numbers leave doubt.")
    ] = None,
    store: StoreUri = _STORE,
) -> None:
    """Make a study from runs made elsewhere, then report."""
    from analysis.importing.table import Rules
    from ray_jobs.cli.importing import import_runs, margin_of
    from ray_jobs.importing.columns import Columns
    from ray_jobs.importing.experiment import Experiment
    from ray_jobs.importing.files import TableFile

    if query and not from_mlflow:
        raise typer.BadParameter("--filter picks MLflow runs, and needs --from-mlflow")
    rules = Rules(
        *(metric, direction, baseline, *margin_of(margin)),
        *(validation, validation_direction, short_runs, unpaired, zero_based),
    )
    columns = Columns.of(column or [], task)
    origin = (
        Experiment(source, from_mlflow, query)
        if from_mlflow
        else TableFile(source, encoding, decimal)
    )
    import_runs(origin, columns, rules, study, store)


@app.command()
def check(
    study: StudyName,
    against: Annotated[str, typer.Option(metavar="STUDY", help=_REFERENCE)],
    store: StoreUri = _STORE,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a CI summary.")
    ] = False,
) -> None:
    """Has training become worse? Exits 0 for a pass, 1 for a regression, 3 if it cannot decide."""
    from ray_jobs.cli.regression import check

    raise typer.Exit(check(study, against, store, tracking_uri, as_json=as_json, markdown=markdown))


@app.command()
def pin(study: StudyName, store: StoreUri = _STORE) -> None:
    """Make a study its suite's reference, for `--against pinned`."""
    from ray_jobs.cli.regression import pin

    pin(study, store)


@app.command()
def history(
    suite: Annotated[str, typer.Argument(metavar="SUITE", help="The suite's name.")],
    store: StoreUri = _STORE,
    as_json: AsJson = False,
) -> None:
    """Show each metric over the studies of a suite."""
    from ray_jobs.cli.regression import history

    history(suite, store, as_json)


@app.command()
def status(study: StudyName, store: StoreUri = _STORE) -> None:
    """Show a study's progress, failures and time left."""
    from ray_jobs.cli.status import status

    status(study, store)


@app.command()
def sync(study: StudyName, store: StoreUri = _STORE, tracking_uri: TrackingUri = None) -> None:
    """Fill MLflow from the store."""
    from ray_jobs.cli.dashboard import sync

    raise typer.Exit(sync(study, store, tracking_uri))


@app.command()
def ui(
    store: StoreUri = _STORE, port: Annotated[int, typer.Option(min=1, max=65535)] = 5000
) -> None:
    """Serve a local store's MLflow dashboard on loopback."""
    from ray_jobs.cli.dashboard import serve

    serve(store, port)


@app.command("list")
def list_(store: StoreUri = _STORE) -> None:
    """List the store's studies, and the built-in suites, tasks and modes."""
    from ray_jobs.cli.listing import list_all

    list_all(store)


@app.command()
def data(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="Data sets, tasks or suites.")
    ],
    data_dir: DataDir = None,
) -> None:
    """Download, verify and decode data ahead of a run."""
    from ray_jobs.cli.data import prepare

    prepare(names, data_dir)


def main() -> None:
    from ray_jobs.cli.shadowing import shadowed_packages

    if clash := shadowed_packages():
        print(f"error: {clash}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    from analysis.errors import ClusterError, StudyError
    from benchmarks.errors import InputError

    _stop_cleanly_on_signals()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except ClusterError as error:
        _fail(f"error: {error}", BROKEN)
    except (InputError, StudyError) as error:
        _fail(f"error: {error}", BAD_INPUT)
    except Exception:
        _fail(f"{traceback.format_exc()}error: roulette-bench itself has failed.", BROKEN)


def _fail(message: str, code: int) -> NoReturn:
    from analysis.store import without_credentials

    print(without_credentials(message), file=sys.stderr)
    sys.exit(code)


def _stop_cleanly_on_signals() -> None:
    """Like Ctrl-C, which stops the workers, closes MLflow's runs and gives up the study's lease."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # nohup asks for the signal to be ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _hang_up)


def _hang_up(*_: object) -> NoReturn:
    """The terminal has gone, and a write to it would raise in the midst of cleaning up."""
    # The shell and then the kernel each send the signal.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.dup2(nowhere, descriptor)
    raise KeyboardInterrupt
