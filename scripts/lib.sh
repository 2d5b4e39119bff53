# What the scripts share. They source it from the repository's root.

TORCH_VERSION=$(sed -n 's/^train = \["torch==\(.*\)"\]$/\1/p' pyproject.toml)

say() { echo "rollpack: $*" >&2; }

fail() {
  say "$@"
  exit 1
}

# Installs those of the named Debian packages that are missing. Without apt, CMake finds out.
require_packages() {
  needed_packages=("$@")
  command -v dpkg-query >/dev/null && command -v apt-get >/dev/null || return 0
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || say "could not update the package lists"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null ||
    fail "could not install: ${missing[*]}"
}

python_version() { "$1" -c 'import sys; print(*sys.version_info[:2], sep=".")'; }

make_venv() {
  local python=${PYTHON:-${ROLLPACK_TORCH_PYTHON:-python3}}
  command -v "$python" >/dev/null || [[ $python != python3 ]] || (require_packages python3)
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "$python is not Python 3.11 or newer; name one with PYTHON="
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
    fail "CMake failed. By their Debian names, the build needs: ${needed_packages[*]:-see scripts/setup}"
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
