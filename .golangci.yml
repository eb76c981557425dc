version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gochecknoinits
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
  settings:
    depguard:
      rules:
        # Whatever imports these takes minutes to build and gigabytes to lint.
        kubernetes-only-in-kube:
          files: ["$all", "!**/pkg/kube/**"]
          deny:
            - pkg: k8s.io/kubernetes
              desc: only pkg/kube imports Kubernetes' programs
        kube-only-from-above:
          files: ["$all", "!**/pkg/kube/**", "!**/pkg/server/**", "!**/pkg/agent/**", "!**/pkg/cli/**"]
          deny:
            - pkg: skerry/pkg/kube
              desc: only the wiring and the commands import pkg/kube
        imports-point-down:
          files: ["$all", "!**/cmd/skerry/**", "!**/pkg/cli/**"]
          deny:
            - pkg: skerry/pkg/cli
              desc: imports go from cli to server to components
            - pkg: skerry/pkg/server
              desc: imports go from cli to server to components
        agent-only-from-above:
          files: ["$all", "!**/pkg/server/**", "!**/pkg/cli/**"]
          deny:
            - pkg: skerry/pkg/agent
              desc: imports go from cli to server to agent to components
        base-packages:
          files: ["**/pkg/config/**", "**/pkg/datadir/**", "**/pkg/logging/**", "**/pkg/pki/**", "**/pkg/textfile/**", "**/pkg/token/**"]
          list-mode: lax
          allow: [skerry/pkg/config, skerry/pkg/datadir, skerry/pkg/logging, skerry/pkg/pki, skerry/pkg/textfile, skerry/pkg/token]
          deny:
            - pkg: skerry/pkg
              desc: the base packages import no component
    errcheck:
      # What is written to a file is synced, and checked, before the file is closed.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
  exclusions:
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\.(Close|RemoveAll)\('
issues:
  max-same-issues: 0
  max-issues-per-linter: 0
