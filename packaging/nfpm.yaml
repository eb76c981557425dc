# scripts/release.sh runs nfpm in the directory of one architecture's files.
name: skerry
arch: ${ARCH}
version: ${VERSION}
maintainer: ${MAINTAINER}
section: admin
description: A lightweight Kubernetes server in one file, with etcd inside
recommends: [nftables]
contents:
  - {src: skerry, dst: /usr/bin/skerry}
  - {src: pkg/service/files/skerry-*.sh, dst: /usr/bin/}
  - {src: NOTICES.txt, dst: /usr/share/doc/skerry/NOTICES.txt}
  - {src: completions/skerry.bash, dst: /usr/share/bash-completion/completions/skerry}
  - {src: completions/skerry.fish, dst: /usr/share/fish/vendor_completions.d/skerry.fish}
  - {src: completions/skerry.zsh, dst: /usr/share/zsh/vendor-completions/_skerry, packager: deb}
  - {src: completions/skerry.zsh, dst: /usr/share/zsh/site-functions/_skerry, packager: rpm}
scripts:
  preinstall: preinstall.sh
  postinstall: packaging/postinstall.sh
  preremove: packaging/preremove.sh
