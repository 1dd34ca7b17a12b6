#!/usr/bin/env bash
# Run the kernel's tests on another build of it:
#   test_build.sh checked|no-openmp|one-lane|widest|clang [PYTEST ARGUMENTS]
set -euo pipefail
cd "$(dirname "$0")/.."
name=$1
shift
folder=${BUILD_DIR:-build}/$name

# Unless told otherwise, build only the variant that this CPU would pick.
fastest=baseline
if grep -qsw avx2 /proc/cpuinfo; then fastest=avx2; fi
if grep -qsw avx512vl /proc/cpuinfo; then fastest=avx512; fi
export FASTGMM_VARIANTS=${FASTGMM_VARIANTS:-$fastest}

run=(env PYTHONPATH="$(mkdir -p "$folder" && cd "$folder" && pwd)/lib")
case $name in
checked)
    export FASTGMM_CHECKED=1
    # Python's own allocator hides the ends of small blocks, and Python leaks on purpose.
    run+=(PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1)
    # The sanitiser must be loaded first, and needs libstdc++ then to pass on SciPy's exceptions.
    run+=(LD_PRELOAD="$("${CC:-gcc}" -print-file-name=libasan.so) libstdc++.so.6")
    set -- --capture=sys "$@" # or pytest would swallow the sanitiser's report
    ;;
no-openmp) export FASTGMM_OPENMP=0 ;;
one-lane) export FASTGMM_DEFINE=FASTGMM_ONE_LANE FASTGMM_VARIANTS=baseline ;;
widest)
    if [ "$FASTGMM_VARIANTS" = avx512 ]; then
        echo "== widest stands in for AVX-512, which this CPU has, and which the main tests run."
        exit
    fi
    export FASTGMM_DEFINE=FASTGMM_WIDEST
    ;;
clang) export CC=clang ;;
*) echo "There is no build called $name." >&2 && exit 2 ;;
esac

echo "== $name"
scripts/stage.sh "$folder"
"${run[@]}" python -P -m pytest tests/kernel tests/test_build.py "$@"

if [ "$name" = no-openmp ]; then
    export FASTGMM_ISA=${FASTGMM_VARIANTS%%,*}
    python scripts/fingerprint.py OpenMP >"$folder/openmp.txt"
    "${run[@]}" python scripts/fingerprint.py Python | diff "$folder/openmp.txt" -
    echo "Python's threads give the same bits as OpenMP's."
fi
