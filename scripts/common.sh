# shellcheck shell=bash
# Shared by the scripts beside it. Sourcing it moves to the project's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Debian's modules are installed for Debian's interpreter, whichever python3 is first on PATH.
export PYTHON=/usr/bin/python3
# Lets checkouts in different folders share compiled objects.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# packages_in SECTION: prints that section of packages.txt.
packages_in() {
  awk -v wanted="[$1]" '/^\[/ { on = $0 == wanted } on && /^[a-z]/' scripts/packages.txt
}

# install_packages SECTION...: installs what is missing from those sections of packages.txt.
install_packages() {
  local section package missing=()
  for section; do
    while read -r package; do
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
        missing+=("$package")
    done < <(packages_in "$section")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# Installs what is missing from conda-packages.txt, and points the tests at it.
install_conda_packages() {
  local name packages
  export COWBELL_TOOLS=${COWBELL_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/cowbell/tools}
  while read -r name packages; do
    [[ $(cat "$COWBELL_TOOLS/$name.txt" 2>/dev/null) != "$packages" ]] || continue
    if ! command -v micromamba >/dev/null; then
      echo "micromamba is not on PATH, so the tests that need $packages are left out" >&2
      [[ -z ${COWBELL_CI:-} ]] || return
      continue
    fi
    echo "Installing $packages"
    rm -rf "${COWBELL_TOOLS:?}/$name"
    # shellcheck disable=SC2086  # Several words.
    micromamba create --quiet --yes --prefix "$COWBELL_TOOLS/$name" --channel conda-forge \
      $packages </dev/null || return
    echo "$packages" >"$COWBELL_TOOLS/$name.txt"
  done < <(grep '^[a-z]' scripts/conda-packages.txt)
  if [[ -z ${COWBELL_PEERS:-} && -d $COWBELL_TOOLS/valkey ]]; then
    export COWBELL_PEERS=$COWBELL_TOOLS/redis/bin/redis-server:$COWBELL_TOOLS/valkey/bin/valkey-server
  fi
}

# install_node_packages FOLDER...: installs what each one's lock file names, if that has changed.
install_node_packages() {
  # Node from another source brings its own npm, with which Debian's conflicts.
  command -v npm >/dev/null || install_packages node || return
  local folder
  for folder; do
    if [[ $folder/package-lock.json -nt $folder/node_modules ]]; then
      (cd "$folder" && npm ci --silent) || return
    fi
  done
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  cmake --preset "$preset" --log-level=WARNING >/dev/null || return
  cmake --build --preset "$preset" --parallel "$(nproc)" --target "${@:-all}"
}
