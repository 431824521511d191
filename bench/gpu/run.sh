#!/usr/bin/env bash
# Runs from an unpacked bundle, on a machine with an NVIDIA GPU. It goes on past a failure.
#
#   ./run.sh [test] [sanitize] [profile] [speed]     default: all but sanitize
#
# sanitize needs compute-sanitizer; speed needs Python with torch, transformers, peft and pyyaml.
set -uo pipefail
cd "$(dirname "$0")" || exit
export SCREE_TEST_GPU=1 # having no GPU is then a failure, and not a skip
failed=()

# together runs each argument as a command beside the tests, all at once, since compiling takes most of their time.
together() {
  local jobs=() status=0 command
  for command; do
    (cd backend/cuda && log=$(bash -c "$command" 2>&1); status=$?; printf '%s\n%s\n' "-- $command" "$log"; exit $status) &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return $status
}

part() {
  case $1 in
    test)
      together "./cuda.test -test.run Conformance/^"{'[ab]',c,'[d-k]',l,'[m-q]',r,s,'[^a-s]'} \
        "./cuda.test -test.run "{Mixed,Models,Matches} "./cuda.test -test.skip 'Conformance|Mixed|Models|Matches'" ;;
    sanitize)
      together "compute-sanitizer --error-exitcode 1 --tool "{memcheck,racecheck}" ./cuda.test -test.run "{Mixed,Width} ;;
    profile) ./cost -run gpt2 && ./cost -run lora ;;
    speed) "${PYTHON:-python3}" bench/compare.py --train ./train --rounds "${ROUNDS:-1}" cuda-16x1024 cuda-lora ;;
    *) echo "unknown part $1" >&2; return 2 ;;
  esac
}

[ $# -gt 0 ] || set -- test profile speed
for name; do
  echo "== $name"
  part "$name" || failed+=("$name")
done
echo "== done in $SECONDS s${failed[*]:+; failed: ${failed[*]}}"
[ ${#failed[@]} = 0 ]
