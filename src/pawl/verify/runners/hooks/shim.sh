# Stands first on PATH under the name of a program, and starts the real one so that it reports.
# PAWL_VERIFY_ONLY_* hold the words that select some of the tests, one a line.
name=${0##*/}
hooks=$PAWL_VERIFY_HOOKS
report=$PAWL_VERIFY_REPORTS/$$
others=:$PATH:
others=${others//:$hooks\/bin:/:}
# If a test itself calls `pawl verify`, this may be the outer verdict's shim.
others=${others//:"${0%/*}":/:}
others=${others:1:${#others}-2}
real=$(PATH=$others type -P "$name") || { echo "$name: command not found" >&2; exit 127; }

# A version manager's own shim may look the program up again, and so come back here.
if [ "$PAWL_VERIFY_SHIM" = "$$ $name" ]; then PATH=$others exec "$real" "$@"; fi
export PAWL_VERIFY_SHIM="$$ $name"

selected() {
  only=()
  while IFS= read -r word; do [ -z "$word" ] || only+=("$word"); done <<<"$1"
}

# Runs a program and keeps a copy of what it prints. A runner that a test starts is left alone.
recorded() {
  local file=$1
  shift
  PAWL_VERIFY_INSIDE=1 "$@" | tee -a "$file"
  exit "${PIPESTATUS[0]}"
}

# A run of selected tests has no use for a linter, which would object to a planted failure.
skip_linter() { [ -z "$PAWL_VERIFY_SELECTED" ] || exit 0; }

run_node() {
  local before=() runner
  selected "$PAWL_VERIFY_ONLY_FILES"
  while [ $# -gt 0 ] && [ -z "$runner" ]; do
    case $1 in
      --test) runner=node ;;
      */.bin/jest | */bin/jest | */bin/jest.js) runner=jest ;;
      */.bin/eslint | */.bin/prettier | */.bin/standard | */.bin/xo | */.bin/biome) skip_linter ;;
      */.bin/vitest | */vitest.mjs) runner=vitest ;;
      *test*.js | *test*.[cm]js) [ $# = 1 ] && grep -qs node:test "$1" && runner=file && break ;;
    esac
    before+=("$1")
    shift
  done
  [ -n "$runner" ] || exec "$real" "${before[@]}"
  export PAWL_VERIFY_INSIDE=1
  if [ "$runner" = jest ] || [ "$runner" = vitest ]; then
    # Neither takes these options twice, or any option after `--`.
    while [ $# -gt 0 ] && [ "$1" != -- ]; do
      case $1 in
        -b | --bail) [[ $2 =~ ^[0-9]+$ ]] && shift ;;
        --outputFile | --output-file | --outputFile.json) shift ;;
        --bail=* | --outputFile=* | --output-file=* | --outputFile.json=*) ;;
        *) before+=("$1") ;;
      esac
      shift
    done
    [ "$runner" = jest ] &&
      exec "$real" "${before[@]}" --bail=0 --json --outputFile="$report.jest" "${only[@]}" "$@"
    exec "$real" "${before[@]}" --bail=0 --reporter=default --reporter=json \
      --outputFile.json="$report.vitest" "${only[@]}" "$@"
  fi
  local ours=(--test-reporter="$hooks/node_reporter.mjs" --test-reporter-destination=stdout)
  # Each reporter needs a destination, unless it is the only one.
  case " ${before[*]} $* $NODE_OPTIONS" in
    *" --test-reporter-destination"*) ;;
    *" --test-reporter"*) ours+=(--test-reporter-destination=stdout) ;;
    *) ours+=(--test-reporter=spec --test-reporter-destination=stdout) ;;
  esac
  [ "$runner" = file ] && only=()
  exec "$real" "${before[@]}" "${ours[@]}" "$@" "${only[@]}"
}

run_go() {
  local before=() words=() word
  [ "$1" = -C ] && before=("$1" "$2") && shift 2
  [ "$1" = test ] || exec "$real" "${before[@]}" "$@"
  shift
  selected "$PAWL_VERIFY_ONLY_GO"
  for word; do [[ $word =~ ^--?(test\.)?failfast(=|$) ]] || words+=("$word"); done
  recorded "$report.go" "$real" "${before[@]}" test -json -count=1 -failfast=false \
    "${only[@]}" "${words[@]}"
}

run_cargo() {
  local before=() words=()
  while [[ $1 == [+-]* ]]; do
    case $1 in --config | --color | -[CZ]) before+=("$1") && shift ;; esac
    before+=("$1") && shift
  done
  [ "$1" = test ] || [ "$1" = t ] || exec "$real" "${before[@]}" "$@"
  before+=("$1")
  shift
  [[ " $* " == *" --no-fail-fast "* ]] || before+=(--no-fail-fast)
  while [ $# -gt 0 ] && [ "$1" != -- ]; do words+=("$1") && shift; done
  # libtest takes neither of these twice.
  while [ $# -gt 0 ]; do
    case $1 in --format | -Z) shift ;; --format=* | -Z*) ;; *) words+=("$1") ;; esac
    shift
  done
  export PAWL_VERIFY_RUSTDOC=${RUSTDOC:-rustdoc} RUSTDOC=$hooks/libtest/rustdoc
  exec "$real" "${before[@]}" --config "target.'cfg(all())'.runner=['$hooks/libtest/run']" \
    "${words[@]}"
}

if [ -z "$PAWL_VERIFY_INSIDE" ]; then
  case $name in
    node | go | cargo) "run_$name" "$@" ;;
    ruff | flake8 | pylint | black) skip_linter ;;
    *) [[ :$PYTHONPATH: == *:$hooks:* ]] || export PYTHONPATH=$hooks${PYTHONPATH:+:$PYTHONPATH} ;;
  esac
fi
exec "$real" "$@"
