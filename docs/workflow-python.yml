# Runs a pytest suite on two ranks, in shards, and merges their reports. Copy it to .github/workflows/nccl.yml.
# The project needs only Python. It keeps the wheel of pytest-nccl in wheels/, and has pytest-split among its requirements.
name: NCCL tests

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    name: Shard ${{ matrix.shard }}
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    # Add the label that your runners with GPUs have.
    runs-on: [self-hosted, linux]
    timeout-minutes: 75
    env:
      SHARD: ${{ matrix.shard }}
      SHARDS: ${{ strategy.job-total }}
      # A runner whose GPU is gone must fail, and not fall back to Gloo.
      VITEST_NCCL_BACKEND: nccl
      # upload-artifact passes over hidden folders such as .vitest-nccl.
      VITEST_NCCL_OUTPUT_DIR: nccl-report
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --requirement requirements.txt wheels/pytest_nccl-*_x86_64.whl
      - name: Run the shard
        # The wait for GPUs has no limit of its own. This one leaves time for the upload.
        timeout-minutes: 60
        run: pytest --nccl-ranks 2 --splits "$SHARDS" --group "$SHARD"
      - name: Upload the report and the ranks' logs
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nccl-shard-${{ matrix.shard }}
          path: nccl-report
          overwrite: true

  report:
    needs: test
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install wheels/pytest_nccl-*_x86_64.whl
      - uses: actions/download-artifact@v4
        with:
          pattern: nccl-shard-*
          path: shards
      - name: Merge the reports
        # It also writes the job's summary. The shards' own jobs say whether the tests passed.
        run: vitest-nccl report shards/* --out merged
      - uses: actions/upload-artifact@v4
        with:
          name: nccl-report
          path: merged
          overwrite: true
