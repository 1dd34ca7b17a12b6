#!/usr/bin/env bash
# Run the kernel's tests on other processors and systems, from x86-64 Linux:
#   emulate.sh [nehalem] [haswell] [aarch64] [windows] [avx512] [-- PYTEST ARGUMENTS]
# Downloads and builds are kept under $BUILD_DIR. docs/platforms.md lists the programs needed.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p "${BUILD_DIR:-build}/emulated"
cache=$(cd "${BUILD_DIR:-build}/emulated" && pwd)

targets=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do targets+=("$1") && shift; done
[ ${#targets[@]} -gt 0 ] || targets=(nehalem haswell aarch64 windows) # avx512 is slow
all=(tests/kernel -p no:cacheprovider "${@:2}")
# An emulated processor is too slow for every case. A later -k overrides this one: -k test runs all.
some=(-k "holes_at_random or tails or overflow or arrangement or survey or seeds or bids or singular or \
    coloured or shared_scale or screen or (lloyds and 2.5-0-700) or \
    (overlapping and 40-) or few_long or lone_rows or (linearly and 24) or \
    (strata and 0-7-2) or sorting or (edges and full-3) or (threads and 3001-)"
    "${all[@]}")
unset OPENBLAS_CORETYPE FASTGMM_ISA FASTGMM_VARIANTS
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 FASTGMM_OPENMP=1

# Arguments: the variant that the processor must get, then pytest's.
main='import sys, pytest; from fastgmm._native import VARIANT
assert VARIANT == sys.argv[1], VARIANT
sys.exit(pytest.main(sys.argv[2:]))'

# Python and the tests' packages for another platform: fetch CONDA_PLATFORM PIP_OPTIONS...
fetch() {
    prefix=$cache/$1
    [ -e "$prefix/fetched" ] && return
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --platform "$1" \
        --override-channels --channel conda-forge python=3.11
    # colorama, because pip reads pytest's markers for this system and not for that one.
    pip install --quiet --target "$prefix/packages" --python-version 3.11 --only-binary :all: \
        "${@:2}" colorama joblib numpy pytest scipy
    touch "$prefix/fetched"
}

older_x86() {
    scripts/stage.sh "$cache/x86"
    PYTHONPATH=$cache/x86/lib qemu-x86_64 -cpu "$1" "$(command -v python)" \
        -Pc "$main" "$2" "${some[@]}"
}

nehalem() { older_x86 Nehalem baseline; }

haswell() {
    export NPY_DISABLE_CPU_FEATURES=X86_V3 # NumPy's AVX2 argsort can crash under qemu 7
    # Less the features that qemu would warn that it lacks.
    older_x86 Haswell-noTSX,-pcid,-x2apic,-tsc-deadline,-invpcid avx2
}

aarch64() {
    fetch linux-aarch64 --platform manylinux_2_28_aarch64
    _PYTHON_HOST_PLATFORM=linux-aarch64 CC=aarch64-linux-gnu-gcc CFLAGS=-DNDEBUG \
        LDSHARED="aarch64-linux-gnu-gcc -shared" \
        scripts/stage.sh "$cache/aarch64" --include-dirs "$prefix/include/python3.11"
    PYTHONPATH=$cache/aarch64/lib:$prefix/packages \
        qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu "$prefix/bin/python3.11" \
        -Pc "$main" baseline "${some[@]}"
}

windows() {
    fetch win-64 --platform win_amd64
    # Windows' own NumPy headers, ahead of ours: its `long` is shorter.
    CC="x86_64-w64-mingw32-gcc -I$prefix/packages/numpy/_core/include" FASTGMM_COMPILER=mingw32 \
        scripts/stage.sh "$cache/windows" \
        --include-dirs "$prefix/include" --library-dirs "$prefix/libs"
    for module in "$cache"/windows/lib/fastgmm/_native/*.abi3.so; do
        mv "$module" "${module%.abi3.so}.pyd"
    done
    export WINEPREFIX=$cache/wine WINEDEBUG=-all
    # Microsoft's C library, which comes with that Python: wine's lacks functions that NumPy calls.
    export WINEDLLOVERRIDES="ucrtbase=n;winedbg.exe=d"
    trap 'wineserver --wait' EXIT
    variant=avx2 # wine runs on this machine's processor
    if grep -qsw avx512vl /proc/cpuinfo; then variant=avx512; fi
    # Pipes on every side: under wine, Python cannot open a stream that is a plain file.
    : | PYTHONPATH="Z:$cache/windows/lib;Z:$prefix/packages" WINEPATH="Z:$prefix/Library/bin" \
        wine "$prefix/python.exe" -Pc "$main" $variant "${all[@]}" 2>&1 | cat
}

avx512() {
    fetch linux-64 --platform manylinux_2_28_x86_64
    FASTGMM_VARIANTS=avx512 scripts/stage.sh "$cache/avx512"
    scripts/bochs.sh "$cache/bochs" "$prefix" "$cache/avx512/lib" -Pc "$main" avx512 "${some[@]}"
}

failed=()
for target in "${targets[@]}"; do
    echo "== $target"
    # In the background, because `set -e` does not hold inside a command that is being tested.
    "$target" &
    wait $! || failed+=("$target")
done
[ ${#failed[@]} = 0 ] || { echo "Failed: ${failed[*]}" >&2 && exit 1; }
