# What the scripts share: the one list of system packages, and the build. Sourcing it moves to the project's root.
# shellcheck shell=bash disable=SC2034
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Debian's and Ubuntu's names.
build_packages=(g++ cmake ninja-build ccache llvm-19-dev libxxhash-dev libzip-dev nlohmann-json3-dev
  libcli11-dev libdlpack-dev opencl-c-headers ocl-icd-opencl-dev pocl-opencl-icd libopenmpi-dev openmpi-bin libstarpu-dev
  pkg-config libopenblas0-pthread libhdf5-dev)
test_packages=(libgtest-dev libgmock-dev mesa-opencl-icd oclgrind clang-19 libamdhip64-dev rocm-device-libs
  python3-venv python3-dev libeigen3-dev libstb-dev zlib1g-dev dataset-fashion-mnist git dpkg-dev file)
lint_packages=(clang-format-19 clang-tidy-19 libclang-19-dev shellcheck)
sanitizer_packages=(clang-19 libclang-rt-19-dev)

# Homebrew's names for those that it has.
brew_name() {
  case $1 in
    cmake | ccache) echo "$1" ;;
    ninja-build) echo ninja ;;
    llvm-*-dev) echo llvm ;;
    libxxhash-dev) echo xxhash ;;
    libzip-dev) echo libzip ;;
    libhdf5-dev) echo hdf5 ;;
    nlohmann-json3-dev) echo nlohmann-json ;;
    libcli11-dev) echo cli11 ;;
    libdlpack-dev) echo dlpack ;;
    libopenmpi-dev) echo open-mpi ;;
    pkg-config) echo pkgconf ;;
    libgtest-dev) echo googletest ;;
    libeigen3-dev) echo eigen ;;
  esac
}

# With this, ccache serves every copy of the project from the same entries.
export CCACHE_BASEDIR=$PWD

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_install() {
  local package available=()
  as_root apt-get update -qq || echo "The package lists could not be refreshed; trying the old ones." >&2
  for package; do
    if [[ $(LC_ALL=C apt-cache policy "$package") =~ Candidate:\ [0-9] ]]; then
      available+=("$package")
    else
      echo "This system offers no $package; going on without it." >&2
    fi
  done
  ((${#available[@]} == 0)) ||
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq \
      --no-install-recommends "${available[@]}" >/dev/null
}

# Installs the packages that are missing. Where it cannot, it names them and goes on: some are optional, others may
# have come from elsewhere, and CMake says which of the rest it misses.
install_packages() {
  local package missing=() is_installed=$'(^|\n)installed' # bash 3.2 reads a pattern only from a variable
  if [[ $(uname) == Darwin ]] && command -v brew >/dev/null; then
    for package; do
      package=$(brew_name "$package")
      [[ -z $package ]] || brew list --versions "$package" >/dev/null || brew install --quiet "$package" ||
        echo "Homebrew did not install $package; going on without it." >&2
    done
    return
  fi
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. If a step below fails, install this system's equivalents of: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ $is_installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  if ((EUID != 0)) && ! command -v sudo >/dev/null || ! apt_install "${missing[@]}"; then
    echo "That did not work. If a step below fails, run as root: apt-get install ${missing[*]}" >&2
  fi
}

# Without a CUDA toolkit, the tests take NVRTC and CUDA's headers from NVIDIA's own Python packages.
provide_nvrtc() {
  [[ $(uname) == Linux && ! -e ${CUDA_HOME:-/usr/local/cuda}/include/nvrtc.h ]] || return 0
  local library=$PWD/build/cuda/nvidia/cu13/lib
  if [[ ! -e $library/libnvrtc.so.13 ]]; then
    echo "Installing NVRTC"
    { python3 -m venv build/cuda/python && build/cuda/python/bin/pip install -q --disable-pip-version-check \
      --target build/cuda 'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cuda-runtime==13.0.*'; } ||
      echo "That did not work, so the tests that need NVRTC will be skipped." >&2
  fi
  export LD_LIBRARY_PATH=$library${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# The Python packages of scripts/requirements.txt, in an environment of their own.
python_tools=build/python-tools
provide_python_tools() {
  cmp -s scripts/requirements.txt $python_tools/requirements.txt && return
  python3 -m venv $python_tools &&
    $python_tools/bin/pip install -q --disable-pip-version-check -r scripts/requirements.txt &&
    cp scripts/requirements.txt $python_tools
}

# Configures the folder `build` with these options, and shows CMake's output only if that fails.
configure() {
  local output
  output=$(cmake --preset default "$@" 2>&1) || {
    echo "$output" >&2
    return 1
  }
  grep 'Left out:' <<<"$output" >&2 || true
}
