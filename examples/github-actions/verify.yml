# Judges each pull request by its tests, and fails one that is refuted or drops a test.
# Copy this to .github/workflows/.
name: Verify

on:
  pull_request:

permissions:
  contents: read

env:
  CHECK: pytest -q

jobs:
  verify:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      # This checks out the pull request's merge commit, whose first parent is the base branch.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"

      # Put here whatever installs your tests' dependencies.
      - name: Install the project
        run: python -m venv .venv && .venv/bin/pip install -e . pytest

      - name: Install pawl
        env:
          PAWL_GIT_URL: ${{ vars.PAWL_GIT_URL }}
        run: pipx install "git+${PAWL_GIT_URL:?Set this repository variable to https://HOST/OWNER/pawl.git@COMMIT}"

      # A runner is used only once, and this job has no secrets, so it needs no sandbox.
      - name: Judge the change
        run: |
          status=0
          pawl verify --base HEAD^1 --check "$CHECK" --keep-tests --sandbox none --format markdown \
            >> "$GITHUB_STEP_SUMMARY" || status=$?
          case $status in
            0) ;;
            1) echo "::error::The change is refuted. The job's summary says why." ;;
            # To demand proof of every change, take out `status=0`.
            3) echo "::warning::The change is unverified. The job's summary says why."; status=0 ;;
            *) echo "::error::The change could not be judged." ;;
          esac
          exit "$status"
