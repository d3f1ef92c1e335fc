"""Sequential seeds against all of the same seeds, on a real study: verdicts and trials."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.suite import load_suite
from ray_jobs import run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", help="Keep the two studies here, and resume them.")
    arguments = parser.parse_args()
    suite = load_suite(Path(__file__).with_name("suites") / "sequential.yaml").document.content
    with tempfile.TemporaryDirectory() as folder:
        options = {"store": arguments.store or folder, "no_ray": True}
        sequential = run(suite, **options)
        # The trials that both need are the same numbers, so they are trained once.
        all_seeds = suite | {"name": "fixed", "seeds": suite["seeds"]["max"]}
        fixed = run(all_seeds, reuse=suite["name"], **options)
        early = {one.mode: one.verdict for one in sequential.report.verdicts}
        seeds = sequential.trials["mode"].value_counts()
        print("\n| mode | difference | all seeds | sequential | its seeds |\n" + "| --- " * 5 + "|")
        for one in fixed.report.verdicts:
            print(
                f"| {one.mode} | {one.mean_difference:+.4f} | {one.verdict} "
                f"| {early[one.mode]} | {seeds[one.mode]} |"
            )
        same = sum(one.verdict == early[one.mode] for one in fixed.report.verdicts)
        used, whole = len(sequential.trials), len(fixed.trials)
        print(f"\n{same} of {len(early)} verdicts agree.")
        print(f"{used} of {whole} trials ({used / whole:.0%}), the baseline's included.")


if __name__ == "__main__":
    main()
