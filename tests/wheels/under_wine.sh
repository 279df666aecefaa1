#!/usr/bin/env bash
# Runs pytest on the Windows wheel, with Windows builds of Python and torch, under Wine.
# Usage: under_wine.sh FOLDER_WITH_UV TORCH_VERSION WHEEL [pytest's arguments]
# Needs wine and micromamba.
set -euo pipefail
tools=$1 torch=$2 wheel=$3
shift 3
home=$PWD/build/wine
python=$home/python-torch-$torch

export WINEPREFIX=$home/prefix WINEDEBUG=-all WINEPATH="Z:$python;Z:$python/Library/bin"
# torch needs Microsoft's runtime libraries in place of Wine's, and a crash must not open a window.
export WINEDLLOVERRIDES="mscoree,mshtml=;winedbg.exe=d;ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b"
# Waking a thread is slow under Wine, so only the tests that ask for threads get them.
export KMP_AFFINITY=disabled OMP_NUM_THREADS=1

install() {
  "$tools/uv" pip install --quiet --python "$tools/python" --target "$python/Lib/site-packages" \
    --python-platform windows --python-version 3.11 --only-binary :all: "$@"
}

if [[ ! -e $python/.ready ]]; then
  rm -rf "$python"
  mkdir -p "$home"
  CONDA_OVERRIDE_WIN=10 micromamba create --quiet --yes --platform win-64 --prefix "$python" \
    --channel conda-forge python=3.11 vc14_runtime ucrt
  rm -rf "${python:?}/lib"  # Wine ignores case, and would find this in place of Lib
  install "torch==$torch" numpy pytest colorama expecttest onnx onnxruntime pandas tzdata scipy accelerate captum
  winecfg -v win10
  touch "$python/.ready"
fi
install --reinstall --no-deps "$wheel"

cd tests
# The out-of-memory test prints an access violation and passes. torch handles it, and causes it
# under Wine whenever an allocation fails in its C interface.
# Without a console, Python starts only if its streams are pipes. A crash can hang.
: | timeout 3600 wine "$python/python.exe" -m pytest -p no:cacheprovider "$@" 2>&1 | cat
