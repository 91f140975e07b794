#!/usr/bin/env bash
# Packs a binary for this machine with its completions, manual, examples and deploy files, and prints the archive's path.
#
#     cargo build --release --locked && deploy/release.sh target/release/ziplake target/dist
set -euo pipefail
if (($# != 2)); then
  echo "usage: $0 BINARY FOLDER" >&2
  exit 2
fi
binary=$(realpath "$1")
root=$(realpath "$(dirname "$0")/..")
version=$("$binary" --version)
name=${version// /-}-$(uname -m)-linux
stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT

# bin and share are laid out as under /usr/local.
mkdir -p "$stage/$name"/{bin,share/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}}
strip --strip-debug -o "$stage/$name/bin/ziplake" "$binary"
"$binary" completions bash >"$stage/$name/share/bash-completion/completions/ziplake"
"$binary" completions zsh >"$stage/$name/share/zsh/site-functions/_ziplake"
"$binary" completions fish >"$stage/$name/share/fish/vendor_completions.d/ziplake.fish"
(cd "$root" && cp -r --parents LICENSE README.md docs examples \
  deploy/{alerts.yml,clickhouse,duckdb,flink,polars,pyiceberg,spark,trino,ziplake.*} "$stage/$name")

# The same files give the same bytes, whoever packs them and whenever.
mkdir -p "$2"
tar --create --directory "$stage" --exclude __pycache__ --sort=name --mtime="@${SOURCE_DATE_EPOCH:-1735689600}" \
  --owner=0 --group=0 --numeric-owner --mode=go=u,go-w "$name" | gzip --no-name >"$2/$name.tar.gz"
(cd "$2" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$2/$name.tar.gz"
