# Blocks a pull request whose prompt does worse than the one that it replaces.
# Copy this to .github/workflows/, and make_traces.py to .github/.
name: Prompt gate

on:
  pull_request:

permissions:
  contents: read

env:
  PROMPT: prompt.txt
  CASES: cases.jsonl
  # It finds the prompt's path in $PROMPT_FILE, reads a case's input on stdin, and prints its answer.
  AGENT: python agent.py

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      # This checks out the pull request's merge commit, whose first parent is the base branch.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false

      - name: Find the old prompt
        id: old
        run: |
          if [ ! -f "$PROMPT" ]; then
            echo "::error::There is no $PROMPT. Set PROMPT in this workflow."
            exit 1
          fi
          if git diff --quiet --diff-filter=M HEAD^1 HEAD -- "$PROMPT"; then
            echo "$PROMPT is unchanged or new, so there is nothing to compare."
          else
            git show "HEAD^1:$PROMPT" > "$RUNNER_TEMP/old-prompt"
            echo "changed=true" >> "$GITHUB_OUTPUT"
          fi

      - uses: actions/setup-python@v6
        if: steps.old.outputs.changed
        with:
          python-version: "3.13"

      # Install what your agent needs here too.
      - name: Install pawl
        if: steps.old.outputs.changed
        env:
          PAWL_GIT_URL: ${{ vars.PAWL_GIT_URL }}
        run: pip install "git+${PAWL_GIT_URL:?Set this repository variable to https://HOST/OWNER/pawl.git@COMMIT}"

      # Give this step your agent's key, from `secrets`.
      - name: Run both prompts on every case
        if: steps.old.outputs.changed
        run: |
          python .github/make_traces.py "$CASES" --agent "$AGENT" \
            --old "$RUNNER_TEMP/old-prompt" --new "$PROMPT" > "$RUNNER_TEMP/traces.jsonl"

      - name: Compare them
        if: steps.old.outputs.changed
        run: |
          status=0
          pawl guard check "$RUNNER_TEMP/traces.jsonl" --baseline old --candidate new || status=$?
          case $status in
            0) ;;
            1) echo "::error::The new prompt does worse than the old one." ;;
            # To let such a change through, make this a ::warning and add `status=0`.
            3) echo "::error::These cases cannot tell. Add more that the old prompt passes." ;;
            *) echo "::error::The traces could not be compared." ;;
          esac
          exit "$status"
