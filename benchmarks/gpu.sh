#!/usr/bin/env bash
# Every GPU test and benchmark, with the Python on the PATH. It needs neither Qt, dv-processing nor the test data.
set -uo pipefail
cd "$(dirname "$0")/.."
python -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "PyTorch finds no CUDA device.")' || exit

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python -m pip install --quiet --no-deps --no-build-isolation --target "$scratch/site" . || exit
export PYTHONPATH=$scratch/site${PYTHONPATH:+:$PYTHONPATH} PYTHONSAFEPATH=1

status=0
PYTHONPATH=$PYTHONPATH:benchmarks timeout 130 python benchmarks/full_size.py || status=1
python -m evtrack simulate --suite 6 --out "$scratch/suite" &
timeout 200 python -m pytest -p no:pytest-qt -q tests/gpu || status=1
wait
for model in mambaevt sttrack; do
    for precision in float32 half; do
        timeout 110 python -m evtrack eval "$scratch/suite" --raw --model $model --precision $precision \
            --name $model-$precision --out "$scratch/results" | grep -E '^(Python|.*sequences)' | paste -s &
    done
done
wait
timeout 30 python -m evtrack bench --rounds 1 || status=1
exit $status
