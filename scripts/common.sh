# What the scripts share: the one list of system packages, and the build. Sourcing it moves to the project's root.
# shellcheck shell=bash disable=SC2034
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Debian's and Ubuntu's names.
build_packages=(g++ cmake ninja-build ccache llvm-19-dev libxxhash-dev libzip-dev nlohmann-json3-dev
  libcli11-dev opencl-c-headers ocl-icd-opencl-dev pocl-opencl-icd)
test_packages=(libgtest-dev libgmock-dev mesa-opencl-icd oclgrind clang-19 libamdhip64-dev rocm-device-libs)
lint_packages=(git clang-format-19 clang-tidy-19 shellcheck python3-venv)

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
  local package missing=()
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. If a step below fails, install this system's equivalents of: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  if ((EUID != 0)) && ! command -v sudo >/dev/null || ! apt_install "${missing[@]}"; then
    echo "That did not work. If a step below fails, run as root: apt-get install ${missing[*]}" >&2
  fi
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
