#!/usr/bin/env bash
# Builds the wheels and the tarball for Linux with glibc 2.28 or later, in build/dist. It runs on Debian 12 for x86-64,
# and needs micromamba. The arguments are the versions of Python; the wheel for 3.12 serves the later ones too.
set -euo pipefail
cd "$(dirname "$0")/.."

pythons=("$@")
[[ $# -gt 0 ]] || pythons=(3.11 3.12)
tools=$PWD/build/portable-tools
build=$PWD/build/portable
dist=$PWD/build/dist
policy=manylinux_2_28_x86_64

compilers=(clangxx=19.1.7 lld=19.1.7 gcc_impl_linux-64=14 libstdcxx-devel_linux-64=14 sysroot_linux-64=2.28 pkg-config)
# Later builds of LERC and RE2 need a newer C++ library than the oldest systems have.
libraries=(
  cli11 flatbuffers fmt=9 'lerc=4.0.0=*_0' libdeflate libjpeg-turbo liblzma-devel libpng libsqlite libtiff libutf8proc
  libvulkan-headers libwebp-base llvmdev=19.1.7 nlohmann_json openjpeg re2=2022.06.01 spirv-headers tomlplusplus xxhash
  zlib zstd
)
# conda-forge lacks these two. One is headers alone, and the other's archives call nothing that is new in glibc.
from_debian=(libprotozero-dev libspirv-cross-c-shared-dev)
packagers=(auditwheel==6.8.2 nanobind==3.1.0 patchelf scikit-build-core)

# is_current FOLDER PACKAGE...: the list is written last, so an interrupted installation is done again.
is_current() { [[ $(cat "$1/packages.txt" 2>/dev/null) == "${*:2}" ]]; }

make_environment() {
  rm -rf "$1"
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# copy_licenses FOLDER PACKAGE
copy_licenses() {
  local unpacked
  unpacked=$(grep -hoP '"extracted_package_dir": "\K[^"]+' "$1/conda-meta/$2"-[0-9]*.json)
  cp -rT "$unpacked/info/licenses" "$tools/licenses/$2"
}

install_tools() {
  local package packages=("${compilers[@]}" "${libraries[@]}")
  ! is_current "$tools" "${packages[@]}" || return 0
  make_environment "$tools" "${packages[@]}"
  dpkg --listfiles "${from_debian[@]}" | sed -n 's|^/usr/||p' | tar -C /usr --no-recursion -cT - | tar -C "$tools" -x
  mkdir "$tools/licenses"
  # SQLite is in the public domain.
  for package in "${libraries[@]%%=*}"; do [[ $package == libsqlite ]] || copy_licenses "$tools" "$package"; done
  for package in "${from_debian[@]}"; do install -D -m 644 -t "$tools/licenses/$package" "/usr/share/doc/$package/copyright"; done
  copy_licenses .cache/onnxruntime onnxruntime-cpp
  echo "${packages[*]}" >"$tools/packages.txt"
}

# All the versions share one build folder, so only the binding is compiled again.
build_wheel() {
  local python=$PWD/build/portable-python$1
  if ! is_current "$python" "${packagers[@]}"; then
    make_environment "$python" "python=$1" pip
    "$python/bin/python" -m pip install --quiet --root-user-action=ignore "${packagers[@]}"
    echo "${packagers[*]}" >"$python/packages.txt"
  fi
  install -D -m 644 -t "$tools/licenses/nanobind" "$python/lib/python$1"/site-packages/nanobind-*/licenses/LICENSE
  rm -rf "$build/unrepaired"
  "$python/bin/python" -m pip wheel --verbose --no-deps --no-build-isolation --wheel-dir "$build/unrepaired" . \
    -C "build-dir=$build" -C "build.targets=isorun;isorun_python;isorun-rt;libisorun-runtime" \
    -C "cmake.args=--toolchain=$PWD/cmake/toolchains/manylinux.cmake;-U_Python_*;-UNB_*;-Unanobind_DIR"
  PATH=$python/bin:$PATH auditwheel repair --plat "$policy" --only-plat --ldpaths "$tools/lib" --wheel-dir "$dist" \
    "$build"/unrepaired/*.whl
}

# An installation, in which the wheel's files replace those that need other libraries, and bring those along.
build_tarball() {
  local wheels=("$dist"/*.whl) version name
  version=$(basename "${wheels[0]}" | cut -d - -f 2)
  name=isorun-$version-$policy
  rm -rf "$build/tarball"
  local tree=$build/tarball/$name wheel=$build/tarball/wheel
  cmake --install "$build" --prefix "$tree" --strip >/dev/null
  python3 -m zipfile --extract "${wheels[0]}" "$wheel"
  install -t "$tree/bin" "$wheel/isorun/isorun"
  install -m 644 -t "$tree/lib" "$wheel"/isorun/lib*.so*
  cp -r "$wheel/isorun.libs" "$tree"
  cp -r "$tools/licenses" "$tree/share/doc/isorun"
  tar -C "$build/tarball" --owner=0 --group=0 --sort=name -czf "$dist/$name.tar.gz" "$name"
}

if ! command -v micromamba >/dev/null; then
  echo "release: micromamba is needed, to install conda-forge's compilers" >&2
  exit 1
fi
scripts/setup.sh
export ISORUN_PORTABLE_TOOLS=$tools PKG_CONFIG_LIBDIR=$tools/lib/pkgconfig:$tools/share/pkgconfig
rm -rf "$dist"
install_tools
for version in "${pythons[@]}"; do build_wheel "$version"; done
build_tarball
ls -l "$dist"
