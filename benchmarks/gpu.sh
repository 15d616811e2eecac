#!/usr/bin/env bash
# Every GPU test and benchmark, with the Python on the PATH. It needs neither Qt, dv-processing nor the test data.
set -uo pipefail
cd "$(dirname "$0")/.."
python -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "PyTorch finds no CUDA device.")' || exit

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python -m pip install --quiet --no-deps --no-build-isolation --target "$scratch/site" . || exit
export PYTHONPATH=$scratch/site${PYTHONPATH:+:$PYTHONPATH} PYTHONSAFEPATH=1 PYTHONUNBUFFERED=1 OMP_NUM_THREADS=1

wait_for() {
    local failed=0
    for job; do wait "$job" || failed=1; done
    return $failed
}

accuracy() {
    local jobs=()
    timeout 60 python -m evtrack simulate --suite 2 --out "$scratch/suite" || return
    for name in {mambaevt,sttrack}-{float32,half}; do
        (timeout 60 python -m evtrack eval "$scratch/suite" --raw --model "${name%-*}" --precision "${name#*-}" \
            --name "$name" --out "$scratch/results" | grep -E '^(Python|.*sequences)' | paste -s) &
        jobs+=($!)
    done
    wait_for "${jobs[@]}"
}

tests() {
    timeout 110 python -m pytest -p no:pytest-qt -p no:benchmark -q --tb=short --disable-warnings tests/gpu "$@"
}

checks() {
    local jobs=() failed=0
    accuracy & jobs+=($!)
    # The longest tests get a process each. Compiling for other GPUs needs none, and `make test` does it.
    tests -k 'training and mambaevt' & jobs+=($!)
    tests -k 'training and not mambaevt' & jobs+=($!)
    tests -k 'not training and not sm_80' --numprocesses 7 --maxschedchunk 1 & jobs+=($!)
    wait_for "${jobs[@]}" || failed=1
    echo "The checks ended after $SECONDS s."
    return $failed
}

# The timings begin when the checks close the pipe, so they have the GPU to themselves.
exec 3>&1
(checks 4>&1 >&3) | PYTHONPATH=$PYTHONPATH:benchmarks timeout 145 python benchmarks/gpu_steps.py
status=$?
echo "Everything ended after $SECONDS s, with status $status."
exit $status
