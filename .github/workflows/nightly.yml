# Trains the nightly suite on a Ray cluster, and checks it against the pinned study.
# docs/scheduling.md lists the variables and the secret that it needs.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

jobs:
  check:
    if: vars.ROULETTE_STORE != ''
    # The runner must reach the cluster's dashboard, which is not public.
    runs-on: self-hosted
    timeout-minutes: 300
    env:
      RAY_API_SERVER_ADDRESS: ${{ vars.RAY_API_SERVER_ADDRESS }}
      RAY_AUTH_MODE: token
      RAY_AUTH_TOKEN: ${{ secrets.RAY_AUTH_TOKEN }}
      ROULETTE_STORE: ${{ vars.ROULETTE_STORE }}
      JOB: nightly-${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - run: pip install --constraint constraints.txt 'ray[default]'
      - name: Train and check
        shell: bash
        # The checkout is the job's working folder, so its code is what trains.
        run: |
          ray job submit --submission-id "$JOB" --working-dir . -- \
            env ROULETTE_COMMIT="$GITHUB_SHA" \
            roulette run nightly --fresh --against pinned --store "$ROULETTE_STORE" |
            tee "$RUNNER_TEMP/job.log"
      - name: Require that the job succeeded
        # `ray job submit` also exits with 0 for a job that was stopped.
        shell: python
        run: |
          import os, sys
          from ray.job_submission import JobStatus, JobSubmissionClient

          status = JobSubmissionClient().get_job_status(os.environ["JOB"])
          sys.exit(None if status == JobStatus.SUCCEEDED else f"The job ended as {status}.")
      - name: Summarise
        if: always()
        shell: bash
        run: |
          { echo '~~~~~~'; tail -n 80 "$RUNNER_TEMP/job.log"; echo '~~~~~~'; } >> "$GITHUB_STEP_SUMMARY"
      - name: Stop the job if the workflow was cancelled
        if: cancelled()
        run: ray job stop "$JOB"
