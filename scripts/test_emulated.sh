#!/usr/bin/env bash
# Cross-builds isorun-rt, then compiles cases here and runs them under QEMU. It needs scripts/build.sh to have run.
set -euo pipefail
cd "$(dirname "$0")/.."

usage() {
  cat >&2 <<'END'
usage: scripts/test_emulated.sh MACHINE [PATH...] [OPTION]...
  armv8.2, armv8.6                     the target of that name
  riscv64, riscv64v, riscv32           the same
  cortex-a53                           what is detected on an Arm processor with no dot products
  riscv64v-256                         what is detected on a RISC-V processor with vectors of 256 bits
With no path, it runs ONNX's node tests. Paths and options go to `isorun check`.
END
  exit 2
}

arm="qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu"
riscv="qemu-riscv64 -L /usr/riscv64-linux-gnu -cpu"
vectors="rv64,v=true,vext_spec=v1.0,rvv_ta_all_1s=true,rvv_ma_all_1s=true"
device=cpu:${1:-}
case ${1:-} in
  armv8.2) preset=aarch64 launcher="$arm cortex-a76" ;;
  armv8.6) preset=aarch64 launcher="$arm max" ;;
  cortex-a53) preset=aarch64 launcher="$arm cortex-a53" device=cpu ;;
  riscv64) preset=riscv64 launcher="$riscv rv64" ;;
  riscv64v) preset=riscv64 launcher="$riscv $vectors,vlen=128" ;;
  riscv64v-256) preset=riscv64 launcher="$riscv $vectors,vlen=256" device=cpu ;;
  riscv32) preset=riscv32 launcher=$PWD/scripts/qemu_riscv32.sh ;;
  *) usage ;;
esac
shift

[[ -f build/$preset/build.ninja ]] || cmake --preset "$preset"
cmake --build --preset "$preset" --target isorun-rt

options=(-d "$device" --launcher "$launcher" --runtime "$PWD/build/$preset/bin/isorun-rt")
[[ ${1:--} != -* ]] || exec scripts/conformance.sh cases "${options[@]}" "$@"
exec "${ISORUN_BUILD_DIR:-build/release}/bin/isorun" check "$@" "${options[@]}" --expect tests/expectations.toml
