#!/bin/sh
# Prints the licences and notices of all that is linked into skerry and into the programs that it embeds.
set -eu
cd "$(dirname "$0")/.."

section() {
	printf '\n======== %s\n' "$1"
	shift
	for file; do printf '\n-------- %s\n\n' "${file##*/}" && cat "$file"; done
}

echo "skerry contains the following software. Each Go module's source is at its path, in the version that is named."
section "Go $(go env GOVERSION)" "$(go env GOROOT)/LICENSE" "$(go env GOROOT)/PATENTS"

# A licence may lie in any directory between a package and its module.
packages=$(CGO_ENABLED=1 go list -deps -f '{{with .Module}}{{if not .Main}}{{with or .Replace .}}{{.Path}}@{{.Version}} {{.Dir}} {{end}}{{$.Dir}}{{end}}{{end}}' \
	./cmd/skerry ./cmd/containerd tool | grep .)
echo "$packages" | cut -d' ' -f1,2 | sort -u | while read -r module root; do
	files=$(echo "$packages" | awk -v root="$root" '$2 == root { for (dir = $3; length(dir) >= length(root); sub("/[^/]*$", "", dir)) print dir }' | sort -u |
		xargs -I{} find {} -maxdepth 1 -type f ! -name '*.go' \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname 'patents*' \))
	[ -n "$files" ] || { echo "$module has no licence file" >&2 && exit 1; }
	# shellcheck disable=SC2086 # one word for each file
	section "$module" $files
done

for package in libc6 libseccomp2; do
	section "$package $(dpkg-query -W -f '${Version}\n' "$package" | head -n 1), linked statically; \`apt-get source $package\` gives its source" "/usr/share/doc/$package/copyright"
done
section "The GNU Lesser General Public License, of those two. Building skerry from its source links it with other versions of them" /usr/share/common-licenses/LGPL-2.1
