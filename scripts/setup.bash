# Shared by the scripts: gets what a build needs, then configures, builds and tests it.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# A script may move `build` to a folder of its own.
build=$root/build
downloads=$root/build

build_packages=(
  ca-certificates ccache cmake g++ ninja-build pkg-config python3-pip
  libabsl-dev libcli11-dev libgrpc++-dev libhiredis-dev liblz4-dev libprotobuf-dev librocksdb-dev
  libseccomp-dev libspdlog-dev libssl-dev libzstd-dev nlohmann-json3-dev prometheus-cpp-dev
  protobuf-compiler protobuf-compiler-grpc
  libbenchmark-dev libgmock-dev libgtest-dev
)

cuda_wheels=(
  nvidia-cuda-cccl==13.0.85 nvidia-cuda-crt==13.0.88 nvidia-cuda-nvcc==13.0.88
  nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-curand==10.4.0.35
  nvidia-nvjitlink==13.0.88 nvidia-nvvm==13.0.88
)

say() { printf '\n== %s\n' "$*"; }

fail() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

# install_packages [PACKAGE]...: those and the build's own, if missing. Only this needs root.
install_packages() {
  command -v apt-get >/dev/null ||
    fail "this script is for Debian and Ubuntu; docs/install.md says how to build elsewhere"
  local package missing=() as_root=()
  for package in "${build_packages[@]}" "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "run this as root, or have these installed: ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update || echo "Going on with the package lists that are there." >&2
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
}

# fetch_wheels FOLDER WHEEL...: the folder appears only once it is whole.
fetch_wheels() {
  local folder=$1
  shift
  [[ -f $folder/wheels.txt && $(<"$folder/wheels.txt") == "$*" ]] && return
  say "Fetching wheels into $folder"
  rm -rf "$folder" "$folder.partial"
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --no-deps --no-compile --only-binary :all: \
    --target "$folder.partial" "$@"
  echo "$*" >"$folder.partial/wheels.txt"
  mv "$folder.partial" "$folder"
}

# fetch_conda FOLDER SPEC...: makes the folder an environment of conda-forge's packages.
fetch_conda() {
  fetch_wheels "$downloads/rattler" 'py-rattler>=0.30,<0.31'
  PYTHONPATH=$downloads/rattler python3 -B "$root/python/wheel_build/conda_packages.py" "$@"
}

# fetch_torch FOLDER VERSION: PyTorch for the CPU, run as FOLDER/bin/python.
# It is conda-forge's, since PyPI's build cannot be loaded without gigabytes of CUDA's libraries.
fetch_torch() { fetch_conda "$1" python=3.11 "pytorch ==$2 cpu_generic*"; }

# fetch_jax FOLDER VERSION: JAX for the CPU.
fetch_jax() {
  fetch_wheels "$1" "jax==$2" "jaxlib==$2" ml-dtypes==0.5.3 numpy==2.2.6 opt-einsum==3.4.0 \
    scipy==1.15.3
}

# Gets AWS's libraries, which Debian 12 lacks, and sets `bucket_option` to their CMake option.
prepare_buckets() {
  fetch_conda "$downloads/aws" 'aws-c-auth 1.0.*' --notices 'aws-c-.*|s2n|openssl'
  bucket_option=-DCUBIND_AWS_ROOT=$downloads/aws
}

# Whether the folder holds nvcc, NVRTC and nvJitLink of CUDA 12 or newer.
is_toolkit() {
  local version library
  version=$("$1/bin/nvcc" --version 2>/dev/null) || return 1
  [[ $version =~ release\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 12)) || return 1
  for library in nvrtc nvJitLink; do
    compgen -G "$1/lib*/lib$library.so*" >/dev/null ||
      compgen -G "$1/lib/*/lib$library.so*" >/dev/null || return 1
  done
}

# Sets `toolkit` to the machine's CUDA toolkit, or else to one made of NVIDIA's wheels.
find_toolkit() {
  local nvcc library
  nvcc=$(realpath -q "$(command -v nvcc)" 2>/dev/null) || true
  for toolkit in "${CUDAToolkit_ROOT:-}" "${CUDA_HOME:-}" "${CUDA_PATH:-}" "${nvcc%/bin/nvcc}" \
    /usr/local/cuda; do
    [[ -n $toolkit ]] && is_toolkit "$toolkit" && return
  done

  fetch_wheels "$downloads/cuda" "${cuda_wheels[@]}"
  toolkit=$downloads/cuda/nvidia/cu13
  # A wheel cannot hold the links that nvcc and CMake look for.
  ln -sfn lib "$toolkit/lib64"
  for library in "$toolkit"/lib/*.so.*; do
    ln -sf "${library##*/}" "${library%.so.*}.so"
  done
}

# configure [CMAKE OPTION]...
configure() {
  find_toolkit
  say "Configuring with the CUDA toolkit in $toolkit"
  local generator=()
  [[ -f $build/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S "$root" -B "$build" "${generator[@]}" --log-level=WARNING \
    -DCUDAToolkit_ROOT="$toolkit" ${CI:+-DCUBIND_WERROR=ON} "$@"
}

# compile TARGET...
compile() {
  # A file that includes gRPC takes up to 1 GiB to compile.
  local cores gibibytes
  cores=$(nproc)
  gibibytes=$(awk '/^MemAvailable/ { print int($2 / 1048576) + 1 }' /proc/meminfo)
  say "Building"
  cmake --build "$build" --target "$@" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$((cores < gibibytes ? cores : gibibytes))}"
}

# stage BUILD PREFIX [CMAKE OPTION]...: builds what is shipped, and installs it.
stage() {
  local prefix=$2
  build=$1
  shift 2
  configure -DCUBIND_BUILD_{TESTS,BENCHMARKS,EXAMPLES}=OFF "$@"
  compile all
  cmake --install "$build" --prefix "$prefix" >/dev/null
}

# Gets what the tests need beside the build, and sets `test_options` to its CMake options.
prepare_tests() {
  install_packages bindfs clang dpkg-dev file git iproute2 make openssl patchelf python3-dev \
    redis-server
  # A second toolchain, for the tests that choose between two.
  fetch_wheels "$downloads/cuda12" nvidia-cuda-cccl-cu12==12.9.27 nvidia-cuda-nvrtc-cu12==12.9.86 \
    nvidia-cuda-runtime-cu12==12.9.79 nvidia-nvjitlink-cu12==12.9.86
  # A program that knows nothing of cubind, for the tests of the drop-in mode.
  fetch_wheels "$downloads/python" cuda-bindings==13.0.3 cuda-pathfinder==1.10.2
  # The oldest and newest Triton that the drop-in mode is tested with.
  fetch_wheels "$downloads/triton-old" triton==3.3.1 setuptools
  fetch_wheels "$downloads/triton-new" triton==3.9.0
  fetch_wheels "$downloads/warp" numpy==2.2.6 warp-lang==1.20.1
  fetch_wheels "$downloads/cutile" cuda-tile==1.9.0 nvidia-cuda-nvcc==13.5.79.post1 \
    nvidia-cuda-tileiras==13.5.79 nvidia-nvjitlink==13.5.79 nvidia-nvvm==13.5.79 \
    typing-extensions==4.16.0
  fetch_torch "$downloads/torch" 2.10.0
  fetch_jax "$downloads/jax" 0.10.2
  prepare_buckets
  fetch_conda "$downloads/minio" 'minio-server ==2025.01.20.14.49.07'
  # shellcheck disable=SC2034 # The scripts use it.
  test_options=("$bucket_option" -DCUBIND_TEST_MINIO="$downloads/minio/bin/minio"
    -DCUBIND_BUILD_TESTS=ON -DCUBIND_TEST_CUDA12="$downloads/cuda12"
    -DCUBIND_TEST_PYTHON_PACKAGES="$downloads/python" -DCUBIND_TEST_WARP="$downloads/warp"
    -DCUBIND_TEST_CUTILE="$downloads/cutile" -DCUBIND_TEST_TORCH="$downloads/torch/bin/python"
    -DCUBIND_TEST_JAX="$downloads/jax" -DCUBIND_TEST_JAX_PYTHON=
    -DCUBIND_TEST_TRITONS="$downloads/triton-old;$downloads/triton-new")
}

# run_tests [CTEST OPTION]...
run_tests() {
  say "Testing"
  ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error \
    --timeout 600 --output-junit "$build/tests.xml" --test-output-size-passed 65536 "$@" || return
  [[ -z ${CI:-} ]] || python3 "$root/tests/check_skips.py" "$build/tests.xml"
}
