#!/usr/bin/env bash
# Cross-builds the core for Arm, and runs pytest on it with Debian's arm64 Python under QEMU.
# Needs Debian's qemu-user and g++-aarch64-linux-gnu. Everything is unpacked under build/neon.
set -euo pipefail
cd "$(dirname "$0")/../.."
out=$PWD/build/neon
root=$out/root
version=$(apt-cache depends python3 | sed -n 's/.*Depends: python\(3\.[0-9]*\)$/\1/p')

if [ ! -e "$out/ready" ]; then
    mkdir -p "$out"/apt/{lists,archives}/partial "$root"
    touch "$out/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State="$out/apt" -o Dir::State::status="$out/apt/status" -o Dir::Cache="$out/apt")
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends \
        "python$version" "libpython$version-dev" libstdc++6
    for package in "$out"/apt/archives/*.deb; do dpkg -x "$package" "$root"; done
    python -m pip install --quiet --target "$out/packages" --python-version "$version" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --only-binary :all: \
        numpy scipy pyarrow backports.zstd rich pytest hypothesis scikit-learn ml-dtypes
    touch "$out/ready"
fi

cmake -S . -B "$out/core" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DSURESCORE_WERROR=ON -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_CXX_FLAGS="-idirafter $root/usr/include" \
    -DPython_EXECUTABLE="$(command -v python)" -DPython_INCLUDE_DIR="$root/usr/include/python$version" \
    -Dpybind11_DIR="$(python -m pybind11 --cmakedir)"
cmake --build "$out/core"

PYTHONPATH=python:$out/packages SURESCORE_TEST_CORE=$out/core \
    qemu-aarch64 -L "$root" "$root/usr/bin/python$version" -m pytest -q "$@"
