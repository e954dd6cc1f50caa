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

# install_packages SECTION...: installs what is missing from those sections of packages.txt.
install_packages() {
  local section package missing=()
  for section; do
    while read -r package; do
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
        missing+=("$package")
    done < <(awk -v wanted="[$section]" '/^\[/ { on = $0 == wanted } on && /^[a-z]/' scripts/packages.txt)
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  cmake --preset "$preset" --log-level=WARNING >/dev/null
  cmake --build --preset "$preset" --parallel "$(nproc)" --target "${@:-all}"
}
