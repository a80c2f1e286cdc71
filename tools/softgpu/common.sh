# shellcheck shell=bash
# What the set-up scripts share: their folders, messages, system packages and downloads.

softgpu=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/softgpu")
prefix=$(realpath -m "${SOFTGPU_PREFIX:-$cache/prefix}")

say() { printf '%s\n' "$@" >&2; }

die() {
  say "$@"
  exit 1
}

need_rust() {
  command -v cargo >/dev/null || die "cargo is not on PATH. wavebreak needs Rust 1.95 or later."
}

is_debian() {
  # shellcheck disable=SC1091 # It is the machine's file.
  [[ -r /etc/os-release ]] && (. /etc/os-release && [[ $ID == debian ]] && ((${VERSION_ID:-99} >= 12)))
}

has_real_rocm() {
  command -v rocgdb >/dev/null && command -v hipcc >/dev/null && [[ $(hipcc --version 2>&1) != *softgpu* ]]
}

# Installs the software GPU, and puts its hipcc and rocgdb first on PATH.
use_softgpu() {
  "$softgpu/install" --quiet
  export PATH=$prefix/bin:$PATH
}

# Installs Triton into a virtual environment, once, and names that folder in WAVEBREAK_TRITON.
need_triton() {
  local packages=(triton==3.9.0 numpy==2.4.6 py-spy==0.4.3) python=python3 triton
  export WAVEBREAK_TRITON=$cache/triton
  if is_debian; then
    # Triton compiles its launcher when it first runs.
    need_packages binutils gcc libc6-dev python3-dev python3-venv
    python=/usr/bin/python3
  fi
  (
    lock "$WAVEBREAK_TRITON"
    [[ $(cat "$WAVEBREAK_TRITON/complete" 2>/dev/null) != "${packages[*]}" ]] || exit 0
    say "Getting Triton (300 MB) into $WAVEBREAK_TRITON"
    "$python" -m venv --clear "$WAVEBREAK_TRITON"
    "$WAVEBREAK_TRITON/bin/pip" install --quiet --no-cache-dir --no-deps --only-binary :all: "${packages[@]}"
    # NVIDIA's tools are never run, and GDB would read the compiler's symbols in every test: 700 MB together.
    triton=$(echo "$WAVEBREAK_TRITON"/lib/python3*/site-packages/triton)
    rm -rf "$triton"/backends/nvidia/{bin,lib/cupti*}
    strip "$triton"/_C/*.so "$triton"/backends/amd/lib/*.so
    echo "${packages[*]}" >"$WAVEBREAK_TRITON/complete"
  )
}

# make, libtool and the linker's options cannot take such names.
need_plain_path() {
  [[ $1 != *[[:space:]\$:,\;\'\"\\#%\&\(\)=]* ]] ||
    die "Cannot build in '$1': the name has a space or a special character. Set $2 to another folder."
}

# Installs those of the Debian packages that are missing. It is the only step that needs root.
need_packages() {
  local package installed answer missing=() as_root=()
  installed=$(dpkg-query -W -f '${Package}=${db:Status-Status} ' "$@" 2>/dev/null) || true
  for package in "$@"; do
    [[ " $installed" == *" $package=installed "* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  say "These system packages are missing: ${missing[*]}"
  [[ " ${missing[*]} " != *" openssh-server "* ]] || say "Debian starts an SSH server when openssh-server is installed."
  local by_hand=("Run this as root, then start again:" "  apt-get install --no-install-recommends ${missing[*]}")
  if [[ -t 0 ]]; then
    read -rp "Install them, as root? [Y/n] " answer
    [[ ${answer:-y} == [yY]* ]] || die "${by_hand[@]}"
  fi
  if ((EUID)); then
    as_root=(sudo)
    [[ -t 0 ]] || as_root+=(--non-interactive)
    { command -v sudo >/dev/null && "${as_root[@]}" true; } || die "${by_hand[@]}"
  fi
  local run=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive)
  # An interrupted installation must be finished before apt starts another.
  [[ ! $(ls /var/lib/dpkg/updates) ]] || "${run[@]}" dpkg --configure --pending
  "${run[@]}" apt-get update -qq || say "Going on with the package lists that are there."
  "${run[@]}" apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=600 "${missing[@]}"
}

# Holds a folder until the script ends.
lock() {
  local descriptor
  mkdir -p "$1"
  exec {descriptor}<"$1"
  flock --nonblock "$descriptor" && return
  say "Waiting for another set-up that is using $1"
  flock "$descriptor"
}

# Prints one hash of the names and contents of all the files at some paths, which are relative to a folder.
hash_files() {
  (cd "$1" && find "${@:2}" -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum | cut -c-16)
}

# Copies only the files that differ, so that make rebuilds no more than it must. Each is renamed into place,
# so that a running program never sees half a file.
copy_changed() { rsync --recursive --links --executability --checksum --mkpath "$@"; }

# The Debian mirrors in apt's configuration.
mirrors() {
  # shellcheck disable=SC1091,SC2016 # It is the machine's file, and apt expands the format.
  apt-get indextargets --no-release-info --format '$(REPO_URI)' \
    "Release: $(. /etc/os-release && echo "$VERSION_CODENAME")" "Component: main" | sort -u
}

# Usage: file=$(download SOURCE SHA256 [SOURCE SHA256]...)
# Prints the path of a checked copy of the first source that can be had. A source is a URL, or a path in Debian's
# archive that starts with pool/. apt fetches it, so apt's proxies and mirror lists apply.
download() {
  local sources=("$@") index source checksum file mirror url urls part wanted=() errors=
  lock "$cache/downloads"
  for ((index = 0; index < $#; index += 2)); do
    file=$cache/downloads/${sources[index]##*/}
    if [[ -f $file ]] && sha256sum --check --status <<<"${sources[index + 1]}  $file"; then
      echo "$file"
      return
    fi
  done
  for ((index = 0; index < $#; index += 2)); do
    source=${sources[index]} checksum=${sources[index + 1]} urls=()
    file=$cache/downloads/${source##*/}
    part=$file.part
    wanted+=("  ${source##*/} with the SHA-256 $checksum")
    if [[ $source == pool/* ]]; then
      for mirror in $(mirrors); do urls+=("$mirror$source"); done
      ((${#urls[@]})) || errors+="apt's configuration names no Debian mirror."$'\n'
    else
      urls=("$source")
    fi
    for url in "${urls[@]}"; do
      say "Downloading $url"
      rm -f "$part"
      if errors+=$(/usr/lib/apt/apt-helper -qq -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=1 \
        download-file "$url" "$part" "SHA256:$checksum" 2>&1); then
        mv "$part" "$file"
        echo "$file"
        return
      fi
      errors+=$'\n'
      rm -f "$part" "$part.FAILED"
    done
  done
  die "$errors" "The download failed. Start again, or put one of these files into $cache/downloads:" "${wanted[@]}"
}
