#!/usr/bin/env bash
# Runs from an unpacked bundle, on a machine with an NVIDIA GPU.
#
#   ./run.sh [test] [sanitize] [speed]     default: test and speed
#
# sanitize needs compute-sanitizer; speed needs Python with torch, transformers and pyyaml.
set -euo pipefail
cd "$(dirname "$0")"
export SCREE_TEST_GPU=1 # having no GPU is then a failure, and not a skip

[ $# -gt 0 ] || set -- test speed
for part; do
  case $part in
    test) (cd backend/cuda && ./cuda.test -test.timeout 30m) ;;
    sanitize)
      for tool in memcheck racecheck; do
        (cd backend/cuda && compute-sanitizer --tool "$tool" --error-exitcode 1 ./cuda.test -test.run 'Training|BFloat16|Width')
      done ;;
    speed) "${PYTHON:-python3}" bench/compare.py --train ./train --rounds 2 cuda-16x1024 ;;
    *) echo "unknown part $part" >&2; exit 2 ;;
  esac
done
