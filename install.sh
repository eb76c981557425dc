#!/bin/sh
# Installs or upgrades skerry. It fetches and checks the binary, and leaves the rest to
# `skerry service install`, which gets the arguments and the environment. See docs/install.md.
#
#   curl -fsSL URL/install.sh | sh -s - server --cluster-init
#   curl -fsSL URL/install.sh | SKERRY_URL=https://SERVER:6443 SKERRY_TOKEN=TOKEN sh -

# A shell runs none of a block until it has read its end, so a script that is cut short does nothing.
{
	set -eu

	# `make release` fills in the first, and a server that serves this script the second.
	releases=''
	pin=''

	fail() {
		printf 'skerry: %s\n' "$*" >&2
		exit 1
	}

	has() { command -v "$1" >/dev/null; }

	# fetch URL FILE
	fetch() {
		if [ -n "$pin" ]; then
			# The pin stands in for the authority. The token stays out of the process list.
			printf 'Authorization: Bearer %s\n' "$SKERRY_TOKEN" |
				curl -fsSk --noproxy '*' --pinnedpubkey "${INSTALL_SKERRY_PIN:-$pin}" -H @- -o "$2" --url "$1"
		elif has curl; then
			curl -fsSL --retry 2 -o "$2" --url "$1"
		elif has wget; then
			wget -q -O "$2" -- "$1"
		else
			fail "this host has neither curl nor wget; install one"
		fi || fail "could not download $1, and nothing was changed; check the address${pin:+ and the token, or run \`skerry token join-command\` again}"
	}

	# make_scratch finds a place where programs may run.
	make_scratch() {
		for dir in "${TMPDIR:-/var/tmp}" /tmp "${HOME:-/root}"; do
			scratch=$(mktemp -d "$dir/skerry.XXXXXX" 2>/dev/null) || continue
			trap 'rm -rf "$scratch"' EXIT
			trap 'exit 1' HUP INT TERM
			: >"$scratch/skerry" && chmod 755 "$scratch/skerry" && "$scratch/skerry" 2>/dev/null && return
			rm -rf "$scratch"
		done
		fail "found no temporary directory in which programs may run; name one in TMPDIR"
	}

	download() {
		case $(uname -sm) in
		'Linux x86_64') arch=amd64 ;;
		'Linux aarch64' | 'Linux arm64') arch=arm64 ;;
		*) fail "there is no build for $(uname -sm); use a 64-bit Linux on x86 or Arm" ;;
		esac
		has sha256sum || fail "this host has no sha256sum; install coreutils"
		make_scratch

		if [ -n "$pin" ]; then
			if [ -z "${SKERRY_URL:-}" ] || [ -z "${SKERRY_TOKEN:-}" ]; then
				fail "a server's script needs SKERRY_URL and SKERRY_TOKEN; \`skerry token join-command\` prints the whole line"
			fi
			from=${SKERRY_URL%%,*}
			from=${from%/}/v1-skerry/release
		else
			version=${INSTALL_SKERRY_VERSION:-latest}
			if [ "$version" = latest ]; then
				fetch "${releases%/}/latest" "$scratch/latest"
				version=$(tr -d '\r' <"$scratch/latest")
			fi
			case $version in
			'' | *[!A-Za-z0-9.+_-]*) fail "neither INSTALL_SKERRY_VERSION nor ${releases%/}/latest names a version, such as v1.2.3; check both" ;;
			esac
			from=${releases%/}/v${version#v}
		fi

		fetch "$from/sha256sums.txt" "$scratch/sums"
		entry=$(tr -d '\r' <"$scratch/sums" | grep -E "^[0-9a-f]{64}  skerry-linux-$arch(\.gz)?\$" | sort -k2 | tail -n 1)
		[ -n "$entry" ] || fail "$from/sha256sums.txt lists no build for $arch; check the address, or install from a release for this architecture"
		file=${entry##* }
		printf 'Downloading %s\n' "$from/$file" >&2
		fetch "$from/$file" "$scratch/$file"
		(cd "$scratch" && echo "$entry" | sha256sum -c >/dev/null 2>&1) ||
			fail "$from/$file does not have the SHA-256 that is listed for it, and nothing was changed; try again"
		case $file in
		*.gz) gzip -dc "$scratch/$file" >"$scratch/skerry" ;;
		*) cat "$scratch/$file" >"$scratch/skerry" ;;
		esac || fail "could not unpack into $scratch; make room there, or set TMPDIR"
		rm "$scratch/$file"
		binary=$scratch/skerry
	}

	if [ -n "${INSTALL_SKERRY_URL:-}" ]; then
		releases=$INSTALL_SKERRY_URL pin=''
	fi
	checkout=$(dirname -- "$0")
	case ${INSTALL_SKERRY_SKIP_DOWNLOAD:-false} in
	false | 0 | no)
		if [ -n "$releases$pin" ]; then
			download
		elif [ -f "$0" ] && [ -f "$checkout/cmd/skerry/main.go" ]; then
			binary=$checkout/bin/skerry
			[ -x "$binary" ] || make -C "$checkout" build
		else
			fail "this script names no place to download from; set INSTALL_SKERRY_URL to where the releases are, or run it in a checkout"
		fi
		;;
	*)
		binary=${INSTALL_SKERRY_BIN_DIR:-/usr/local/bin}/skerry
		[ -x "$binary" ] || fail "INSTALL_SKERRY_SKIP_DOWNLOAD is set, and there is no program at $binary; put it there, with mode 755"
		;;
	esac

	"$binary" service install "$@" </dev/null
}
