# What the scripts share. They source it from the repository's root.

TORCH_VERSION=2.11.0 # What scripts/setup installs. The package itself takes any.

say() { echo "rollpack: $*" >&2; }

fail() {
  say "$@"
  exit 1
}

has_apt() { command -v dpkg-query >/dev/null && command -v apt-get >/dev/null; }

missing_packages() {
  local package
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      echo "$package"
  done
}

# Installs those of the named Debian packages that are missing. Without apt, CMake finds out.
require_packages() {
  has_apt || return 0
  local missing as_root=()
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "install micromamba, which needs no root; or as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || say "could not update the package lists"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null ||
    fail "could not install: ${missing[*]}"
}

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# conda_environment FOLDER PACKAGE ... Makes the environment, unless it has been made of these.
conda_environment() {
  [[ ! -f $1/packages || $(<"$1/packages") != "${*:2}" ]] || return 0
  local conda
  conda=$(find_conda) || fail "this needs micromamba, mamba or conda on PATH, none of which needs root"
  say "installing from conda-forge into $1"
  rm -rf "$1"
  "$conda" create --quiet --yes --prefix "$(realpath -m "$1")" --override-channels \
    --channel conda-forge "${@:2}" >&2 || fail "could not install from conda-forge: ${*:2}"
  echo "${*:2}" >"$1/packages"
}

# use_toolchain FOLDER [PACKAGE ...] has later builds use conda-forge's compiler and libraries.
# These builds of the libraries are old enough for the C++ runtime of a system with glibc 2.28.
use_toolchain() {
  conda_environment "$1" gxx_linux-64=12 sysroot_linux-64=2.28 cmake ninja zeromq=4.3.4 cppzmq=4.9 \
    flatbuffers=2.0.8 libabseil-static=20220623 tomlplusplus nlohmann_json xxhash lz4-c=1.9.3 "${@:2}"
  enter_toolchain "$1"
}

enter_toolchain() {
  local prefix
  prefix=$(realpath "$1")
  export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix CXX=$prefix/bin/x86_64-conda-linux-gnu-g++
}
[[ ! -f .toolchain/packages ]] || enter_toolchain .toolchain

# Gets a compiler and the libraries: from apt where it can supply them, and else from conda-forge.
require_build_tools() {
  local packages=(g++ cmake ninja-build libzmq3-dev cppzmq-dev libflatbuffers-dev flatbuffers-compiler
    libabsl-dev libgtest-dev libgmock-dev libtomlplusplus-dev nlohmann-json3-dev libxxhash-dev liblz4-dev)
  local source=${ROLLPACK_TOOLCHAIN:-}
  if [[ -n $source ]]; then
    :
  elif [[ -f .toolchain/packages ]]; then
    source=conda
  elif has_apt && [[ -z $(missing_packages "${packages[@]}") ]] || ! find_conda >/dev/null; then
    source=system
  elif has_apt && { ((EUID == 0)) || sudo --non-interactive true 2>/dev/null; } && apt_is_recent; then
    source=system
  else
    source=conda
  fi
  case $source in
    system) require_packages "${packages[@]}" ;;
    conda) use_toolchain .toolchain gtest=1.12 gmock=1.12 python=3.11 ;;
    *) fail "ROLLPACK_TOOLCHAIN is $source, expected system or conda" ;;
  esac
}

# Debian 12 and Ubuntu 24.04 have all the packages. Older releases have an older glibc as well.
apt_is_recent() { dpkg --compare-versions "$(dpkg-query -W -f '${Version}\n' libc6 | head -1)" ge 2.36; }

python_version() { "$1" -c 'import sys; print(*sys.version_info[:2], sep=".")'; }

make_venv() {
  local python=${PYTHON:-${ROLLPACK_TORCH_PYTHON:-python3}}
  command -v "$python" >/dev/null || [[ $python != python3 ]] || (require_packages python3)
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    fail "$python is not Python 3.10 or newer; name one with PYTHON="
  "$python" -c 'import ensurepip' 2>/dev/null || (require_packages python3-venv)
  "$python" -m venv "$1"
}

# Prints the folder that holds a Python's torch package, without the time that importing takes.
torch_parent() {
  "$1" -c 'import importlib.util, pathlib
print(pathlib.Path(importlib.util.find_spec("torch").origin).parent.parent)' 2>/dev/null
}

install_torch() {
  say "installing PyTorch $TORCH_VERSION, which is several GB (to use your own, set ROLLPACK_TORCH_PYTHON)"
  "$1/bin/pip" install --quiet "torch==$TORCH_VERSION" ||
    "$1/bin/pip" install --quiet "torch>$TORCH_VERSION"
}

# configure FOLDER [CMAKE OPTIONS]. A folder that plain CMake made keeps its generator.
configure() {
  local generator=() log
  [[ -f $1/CMakeCache.txt ]] || ! command -v ninja >/dev/null || generator=(-G Ninja)
  log=$(cmake -S . -B "$1" "${generator[@]}" "${@:2}" 2>&1) || {
    echo "$log" >&2
    fail "CMake failed"
  }
  grep -E -A2 '^CMake Warning' <<<"$log" >&2 || true
  sed -n 's/^-- rollpack:/rollpack:/p' <<<"$log" >&2
}

# build FOLDER [TARGET ...]. A compiler that reads LibTorch's headers takes up to 2 GB.
build() {
  local by_memory=$(($(getconf _PHYS_PAGES) * $(getconf PAGE_SIZE) / 2 ** 31 + 1)) cores
  cores=$(nproc)
  cmake --build "$1" --parallel $((cores < by_memory ? cores : by_memory)) ${2:+--target "${@:2}"} |
    { grep --line-buffered -v -e '^ninja: no work' -e 'Re-checking globbed' >&2 || true; }
}

# Links a build's programs and the presets into the Python package.
link_programs() {
  CMAKE_INSTALL_MODE=ABS_SYMLINK cmake --install "$1" --component python --prefix python >/dev/null
}

# has_stand_in [TARGET]: whether build/ is configured with CUDA, and so with the stand-in for its
# runtime. The target stand_in_torch also needs a PyTorch that is built for that CUDA.
has_stand_in() { [[ $(cmake --build build --target help) == *"${1:-rollpack_stand_in}"* ]]; }
