#!/usr/bin/env bash
# Runs what scripts/release.sh has left in build/dist, in a new minimal root of Debian 11, which gets Python from
# conda-forge and no further system package. It needs root, debootstrap and micromamba. The arguments are versions of Python.
set -euo pipefail
cd "$(dirname "$0")/.."

pythons=("$@")
[[ $# -gt 0 ]] || pythons=(3.11 3.13)
root=$PWD/build/old-debian

# The mount of /proc ends with the command.
inside() {
  unshare --mount-proc --root="$root" --wd=/work /usr/bin/env -i HOME=/root PATH="/opt/python$version/bin:/usr/bin:/bin" "$@"
}

rm -rf --one-file-system "$root"
debootstrap --variant=minbase bullseye "$root" >/dev/null
mkdir "$root/work" "$root/opt/isorun"
cp -r build/dist/*.whl examples/digits tests/release/*.py "$root/work"
tar -C "$root/opt/isorun" --strip-components=1 -xzf build/dist/*.tar.gz

for version in "${pythons[@]}"; do
  python=$root/opt/python$version
  micromamba create --quiet --yes --always-copy --override-channels --channel conda-forge --prefix "$python" "python=$version" pip
  "$python/bin/python" -m pip download --quiet --only-binary=:all: --dest "$root/work" \
    --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 --constraint scripts/requirements.txt onnx onnxruntime
  inside python -m pip install --quiet --root-user-action=ignore --no-index --find-links . isorun onnx onnxruntime
  [[ -d $root/work/model ]] || inside OPENBLAS_NUM_THREADS=1 python digits/train.py model
  inside python use_wheel.py model
done
inside python digits/run_everywhere.py /opt/isorun/bin model
