#!/usr/bin/env bash
# Builds with a compiler from conda-forge, warnings as errors. Run from the project's root:
#
#   with_compiler.sh PYTHON PACKAGE ops     compiles csrc/ops, whose templates ask the most
#   with_compiler.sh PYTHON PACKAGE suite   installs the package, and tests the values that its kernels give
set -euo pipefail
python=$PWD/$1 package=$2 folder=$PWD/build/compilers/${2/=/-}
[[ $1 != /* ]] || python=$1

[[ -d $folder/tools ]] || micromamba create --quiet --yes --prefix "$folder/tools" --channel conda-forge "$package"
driver=$([[ $package == clang* ]] && echo clang++ || echo g++)
export CC=$folder/tools/bin/$driver CXX=$folder/tools/bin/$driver TORCH_POOL_WERROR=1 TORCH_POOL_CUDA=0
"$CXX" --version | sed -n 1p

if [[ $3 == ops ]]; then
  read -ra flags < <(cd csrc && "$python" -Bc 'import build_settings, torch
print(*build_settings.CXX_FLAGS, f"-isystem{torch.__path__[0]}/include")')
  for source in csrc/ops/*.cpp; do
    "$CXX" -std=c++20 -fPIC -Icsrc "${flags[@]}" -c "$source" -o "$folder/ops.o"
  done
else
  rm -rf "$folder/source" "$folder/site" && mkdir "$folder/source"
  cp -R csrc torch_pool setup.py pyproject.toml README.md "$folder/source"
  "$python" -m pip install --quiet --no-deps --target "$folder/site" "$folder/source"
  cd tests && PYTHONPATH=$folder/site "$python" -m pytest --quiet --numprocesses auto \
    correctness/test_{drop_in,general,precision,statistics,errors}.py
fi
