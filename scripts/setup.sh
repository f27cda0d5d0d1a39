#!/usr/bin/env bash
# Installs what building, testing and linting need: system packages, and Python packages in .venv.
# Does nothing when all is there. --long adds what the long tests need.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
  # Tools
  ca-certificates ccache clang-19 clang-format-19 cmake curl g++ lld ninja-build pkg-config
  python3 python3-dev python3-venv
  # Code generation
  libspirv-cross-c-shared-dev libzstd-dev lld-19 llvm-19-dev spirv-headers spirv-tools zlib1g-dev
  # Formats and small libraries
  flatbuffers-compiler libcli11-dev libflatbuffers-dev libfmt-dev libgtest-dev libprotozero-dev libsqlite3-dev
  libtomlplusplus-dev libxxhash-dev nlohmann-json3-dev
  # The host functions for strings and images
  libjpeg-dev libopenjp2-7-dev libpng-dev libre2-dev libtiff-dev libutf8proc-dev libwebp-dev
  # Vulkan, with Mesa's lavapipe as the device where there is no GPU
  libvulkan-dev mesa-vulkan-drivers vulkan-validationlayers
  # Other processors
  qemu-user
)
[[ $HOSTTYPE == aarch64 ]] || packages+=(g++-aarch64-linux-gnu)
if [[ $* == --long ]]; then
  packages+=(g++-riscv64-linux-gnu gcc-riscv64-unknown-elf libc++-19-dev-wasm32 picolibc-riscv64-unknown-elf qemu-system-misc)
  # For SwiftShader. Ubuntu has no such package.
  [[ ! -f /etc/debian_version ]] || grep -q Ubuntu /etc/os-release || packages+=(chromium-common)
fi

# The same on macOS, from Homebrew.
formulae=(
  ccache cli11 cmake flatbuffers fmt googletest jpeg-turbo libpng libtiff lld@19 llvm@19 molten-vk ninja nlohmann-json
  openjpeg pkgconf protozero python re2 spirv-cross spirv-headers spirv-tools tomlplusplus utf8proc vulkan-headers webp
  xxhash zstd
)

fail() {
  echo "setup: $*" >&2
  exit 1
}

as_root() {
  if [[ $EUID -eq 0 ]]; then
    "$@"
  else
    command -v sudo >/dev/null || fail "this needs root, and sudo is not installed. As root, run: $*"
    sudo "$@"
  fi
}

is_installed() {
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
}

install_system_packages() {
  if [[ $OSTYPE == darwin* ]]; then
    command -v brew >/dev/null || fail "install Homebrew, or the equivalents of these yourself: ${formulae[*]}"
    brew list --versions "${formulae[@]}" >/dev/null || brew install --quiet "${formulae[@]}"
    return
  fi
  if ! command -v apt-get >/dev/null; then
    echo "setup: no apt-get here, so install the equivalents of these yourself: ${packages[*]}" >&2
    return
  fi
  local package missing=()
  for package in "${packages[@]}"; do
    is_installed "$package" || missing+=("$package")
  done
  is_installed clang-tidy-22 || is_installed clang-tidy-19 || missing+=(clang-tidy-22)
  [[ ${#missing[@]} -gt 0 ]] || return 0
  # One unreachable repository fails the update, though the packages may well come from the others.
  as_root apt-get update -qq || echo "setup: some package lists could not be updated" >&2
  # Version 22 is twice as fast, but Ubuntu 24.04 lacks it.
  apt-cache show clang-tidy-22 >/dev/null 2>&1 || missing=("${missing[@]/clang-tidy-22/clang-tidy-19}")
  echo "setup: installing ${missing[*]}" >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

install_python_packages() {
  # The copy of the requirements is made last, so an interrupted installation is done again.
  if cmp -s scripts/requirements.txt .venv/requirements.txt && [[ -x .venv/bin/python ]]; then return; fi
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "python3 must be version 3.11 or later"
  echo "setup: installing Python packages in .venv" >&2
  python3 -m venv .venv
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -r scripts/requirements.txt
  cp scripts/requirements.txt .venv/requirements.txt
}

# Debian and PyPI lack them. Without them, everything but the plug-in for ONNX Runtime is built.
install_onnxruntime_headers() {
  if [[ -d .cache/onnxruntime/include ]] || ! command -v micromamba >/dev/null; then return; fi
  echo "setup: installing the headers of ONNX Runtime in .cache" >&2
  rm -rf .cache/onnxruntime
  micromamba create --quiet --yes --no-deps --override-channels --channel conda-forge \
    --prefix "$PWD/.cache/onnxruntime" 'onnxruntime-cpp=1.24.2=*_cpu'
}

install_system_packages
install_onnxruntime_headers
install_python_packages
