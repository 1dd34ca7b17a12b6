#!/usr/bin/env bash
# Build and run every test with the oldest versions that pyproject.toml allows:
#   test_oldest.sh [PYTEST ARGUMENTS]
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p "${BUILD_DIR:-build}/oldest"
folder=$(cd "${BUILD_DIR:-build}/oldest" && pwd)

python -m venv "$folder/venv"
PATH=$folder/venv/bin:$PATH

install_oldest() {
    sed 's/>=/==/' >"$folder/requirements.txt"
    pip install --quiet --only-binary :all: --requirement "$folder/requirements.txt" "$@"
}

# Only NumPy 2's headers give modules that run on both NumPy 1 and 2.
python scripts/requirements.py build | grep -vxFf <(python scripts/requirements.py) | install_oldest
scripts/stage.sh "$folder"
# The old Dask and NumPy need a pandas and a pyarrow of their own day.
python scripts/requirements.py test | install_oldest 'pandas<2.3' 'pyarrow<20'
pip list 2>/dev/null | grep -iE '^(cython|dask|joblib|matplotlib|numpy|scikit-learn|scipy) '
PYTHONPATH=$folder/lib pytest "$@"
