#!/bin/sh
# Builds a release into dist/, which a web server at RELEASE_URL then serves as it is.
set -eu
cd "$(dirname "$0")/.."
top=$PWD nfpm=v2.48.0

case ${RELEASE_URL:-} in
'') echo "With no RELEASE_URL, users of the script have to set INSTALL_SKERRY_URL." ;;
*[!A-Za-z0-9:/._~%+=@-]*) echo "RELEASE_URL may hold no spaces, quotes or query" >&2 && exit 2 ;;
http://* | https://*) ;;
*) echo "RELEASE_URL must start with https:// or http://" >&2 && exit 2 ;;
esac
scripts/deps.sh release
[ -x "bin/tools/$nfpm/nfpm" ] || GOBIN="$top/bin/tools/$nfpm" go install "github.com/goreleaser/nfpm/v2/cmd/nfpm@$nfpm"
make build
VERSION=$(bin/skerry --version | cut -d' ' -f3)
minor=$(bin/skerry --version | cut -d' ' -f5 | cut -d. -f2)
case $VERSION in v[0-9]*) ;; *) echo "VERSION must have the form v1.2.3" >&2 && exit 2 ;; esac
export VERSION MAINTAINER="${MAINTAINER:-skerry}"

# Each architecture embeds its own runtime, so each gets its own copy of the tree.
work=$top/bin/release out=$top/bin/release/out
rm -rf "$work"
mkdir -p "$out" "$work/completions"
for shell in bash zsh fish; do bin/skerry completion $shell >"$work/completions/skerry.$shell"; done
tar -czf "$out/completions.tar.gz" -C "$work" completions
scripts/notices.sh >"$out/NOTICES.txt"

for pair in amd64:x86_64 arm64:aarch64; do
	arch=${pair%:*} machine=${pair#*:}
	echo "Building for $arch"
	mkdir "$work/$arch"
	git ls-files -z --cached --others --exclude-standard | tar -c --null -T - | tar -x -C "$work/$arch"
	cd "$work/$arch"
	GOARCH=$arch CC=$machine-linux-gnu-gcc PKG_CONFIG_LIBDIR=/usr/lib/$machine-linux-gnu/pkgconfig scripts/runtime.sh runtime
	go run ./cmd/pack-runtime runtime pkg/node/payload/files
	GOARCH=$arch go build -ldflags "$(scripts/ldflags.sh)" -o skerry ./cmd/skerry

	emulator=
	[ "$machine" = "$(uname -m)" ] || emulator=qemu-$machine-static
	$emulator ./skerry --version
	for program in containerd runc; do $emulator runtime/$program --version >/dev/null; done

	gzip -n -c skerry >"$out/skerry-linux-$arch.gz"
	cp -r "$work/completions" "$out/NOTICES.txt" .
	sed "s/^new=''/new=$minor/" packaging/preinstall.sh >preinstall.sh
	for format in deb rpm; do ARCH=$arch "$top/bin/tools/$nfpm/nfpm" package --config packaging/nfpm.yaml --packager $format --target "$out"; done
	cd "$top"
done

(cd "$out" && sha256sum -- * >../sums && mv ../sums sha256sums.txt)
mkdir -p dist
rm -rf "dist/$VERSION"
mv "$out" "dist/$VERSION"
sed "s|^	releases=''\$|	releases='${RELEASE_URL:-}'|" install.sh >dist/install.sh
echo "$VERSION" >dist/latest
rm -rf "$work"
echo "The release is in dist/."
