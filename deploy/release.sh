#!/usr/bin/env bash
# Builds the release archive and its checksum, and prints the archive's path.
#   deploy/release.sh [DIRECTORY [BINARY]]
# DIRECTORY is by default target/dist. Without BINARY, a release build is made. Needs Cargo, Python 3 and Perl.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
directory=${1:-$target/dist}
binary=${2:-$target/release/tutti}
[ $# -ge 2 ] || cargo build --release --locked --bin tutti --manifest-path "$root/Cargo.toml" --target-dir "$target"

version=$("$(realpath -- "$binary")" --version)
name=${version/ /-}-$(uname -m)-linux
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
install -D -- "$binary" "$staging/$name/tutti"
# Only known kinds of file go in, so that neither an example's output nor a key made while trying a deployment can.
(
    cd "$root"
    find LICENSE ./*.md docs examples deploy -name out -prune -o -type f -regextype posix-extended \
        -regex 'LICENSE|.*\.(md|png|svg|json|yaml|csv|service|sysusers)|deploy/(demo|local-image)\.sh' -print0 |
        xargs -0 cp --parents --target-directory "$staging/$name"
)
python3 "$root/deploy/notices.py" "$root/Cargo.toml" >"$staging/$name/NOTICES.txt"
# A link to a file that stays behind, such as a test or some source, becomes plain text.
find "$staging" -name '*.md' -exec perl -MFile::Basename -0pi \
    -e 's{\[([^][]+)\]\(([\w./-]+)(#[\w-]*)?\)}{my ($link, $text, $path) = ($&, $1, $2); -e dirname($ARGV) . "/$path" ? $link : $text}ge' {} +

mkdir -p -- "$directory"
tar --create --directory "$staging" --sort=name --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX "$name" |
    gzip --no-name >"$directory/$name.tar.gz"
(cd -- "$directory" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$directory/$name.tar.gz"
