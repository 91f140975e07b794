#!/usr/bin/env bash
# What .ci/run and .ci/extended share. They source this file in the repository's root.

# Each build starts cold here, so incremental state would only take time and disk.
export CARGO_INCREMENTAL=0
# shellcheck disable=SC2034 # The scripts read it.
built=${CARGO_TARGET_DIR:-target}

step() {
  printf '\n==> [%ds] %s\n' "$SECONDS" "$*"
  "$@"
}

require() {
  local program
  for program in "$@"; do
    command -v "$program" >/dev/null || {
      echo "$program is not on the path; CONTRIBUTING.md says what this needs, and how to get it" >&2
      exit 1
    }
  done
}

# Takes a folder under target/, a package and its version.
from_conda_forge() {
  compgen -G "target/$1/conda-meta/$2-$3*" >/dev/null ||
    step micromamba create --yes --quiet --prefix "$PWD/target/$1" --channel conda-forge "$2=$3"
}

# Installs SeaweedFS, and the Python packages and the jars that the given folders list. Puts pytest on the path.
install_engines() {
  local folder pom poms requirements=()
  from_conda_forge seaweedfs seaweedfs 4.18

  [[ -x target/venv/bin/pip ]] || step python3 -m venv target/venv
  PATH=$PWD/target/venv/bin:$PATH
  for folder in "$@"; do
    requirements+=(-r "$folder/requirements.txt")
  done
  step pip install --quiet --disable-pip-version-check "${requirements[@]}"

  # A class path each, as their dependencies clash.
  mapfile -t poms < <(find "$@" -name '*pom.xml' | sort)
  for pom in "${poms[@]}"; do
    step mvn --batch-mode --quiet --file "$pom" validate
  done
}

build_binary() {
  # With the same targets as the tests, so that their dependencies' features, and so their builds, are reused.
  step cargo build --workspace --bins --tests --locked
}
