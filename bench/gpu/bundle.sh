#!/usr/bin/env bash
# Builds an archive that tests and times scree on a Linux machine with an NVIDIA
# GPU, and needs no Go, network or model there. Unpack it and run ./run.sh.
#
#   bench/gpu/bundle.sh [ARCHIVE]
set -euo pipefail
archive=$(realpath "${1:-scree-gpu.tar.gz}")
cd "$(dirname "$0")/../.."
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT

export CGO_ENABLED=0 GOOS=linux
go build -ldflags=-s -o "$staging/train" ./cmd/train
go build -ldflags=-s -o "$staging/cost" ./backend/cuda/cost
go test -c -ldflags=-s -o "$staging/backend/cuda/cuda.test" ./backend/cuda
cp -r --parents tests/testdata/parity models/llama/testdata/model bench/compare.py bench/sides.py bench/reference.py docs/architecture.md "$staging"
cp bench/gpu/run.sh "$staging"
tar -czf "$archive" -C "$staging" .
[ "$(du -m "$archive" | cut -f1)" -lt 48 ] || { echo "the bundle is over 48 MiB"; exit 1; }
du -h "$archive"
