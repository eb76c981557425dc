# One set of flags for building, testing and linting: any other set compiles Kubernetes all over again.
export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -trimpath -tags=selinux,notest,grpcnotrace,no_btrfs,no_devmapper,no_zfs,no_aufs
LDFLAGS = $(shell scripts/ldflags.sh)

PREFIX ?= /usr/local
GOLANGCI_VERSION := v2.15.0
GOLANGCI := bin/tools/golangci-lint-$(GOLANGCI_VERSION)
FUZZTIME ?= 30s
PAYLOAD := pkg/node/payload/files

.DEFAULT_GOAL := build
.PHONY: build run test lint install release bench docs fuzz race clean help

build: $(PAYLOAD)/index.json ## Build bin/skerry, one static binary
	@go build -ldflags '$(LDFLAGS)' -o bin/skerry ./cmd/skerry

run: build ## Run a server with its data in ./.data; as root, with a node (ARGS adds flags)
	bin/skerry server --config /dev/null --data-dir .data --write-kubeconfig .data/skerry.yaml $(ARGS)

test: build ## Run all tests; as root, also those that need network namespaces
	scripts/deps.sh test
	scripts/host-packages.sh bin/hosts
	go test ./pkg/... ./tests/testbed
	go test -count=1 -v -parallel 3 -timeout 50m ./tests/e2e $(TESTFLAGS)

lint: build $(GOLANGCI) ## Check formatting, Go code, shell scripts, go.mod and the generated docs
	scripts/deps.sh lint
	@unformatted=$$(gofmt -l *.go cmd manifests pkg tests); test -z "$$unformatted" || { echo "Run gofmt -w on: $$unformatted"; exit 1; }
	$(GOLANGCI) run ./...
	shellcheck .ci/run install.sh scripts/*.sh packaging/*.sh pkg/service/files/*.sh tests/testbed/*.sh
	go mod tidy -diff
	@bin/skerry reference | diff -u docs/reference.md - || { echo "docs/reference.md is stale; run make docs"; exit 1; }

install: ## Install skerry into PREFIX/bin, with sudo if need be
	@# Under sudo, root's empty build cache would compile everything again.
	@if [ -z "$$SUDO_USER" ] || [ ! -e bin/skerry ]; then $(MAKE) build; fi
	scripts/install-binary.sh bin/skerry "$(DESTDIR)$(PREFIX)/bin"

release: ## Build the downloads and packages for amd64 and arm64 into dist/; RELEASE_URL is where they will be
	scripts/release.sh

bench: build ## Compare skerry with upstream's four programs, and time a failover
	@go build -ldflags '$(LDFLAGS)' -o bin/upstream/ go.etcd.io/etcd/server/v3 \
		k8s.io/kubernetes/cmd/kube-apiserver k8s.io/kubernetes/cmd/kube-controller-manager k8s.io/kubernetes/cmd/kube-scheduler
	mv bin/upstream/server bin/upstream/etcd
	go test -v -run '^$$' -bench . -benchtime 1x -p 1 -timeout 60m ./tests/bench ./pkg/snapshot $(TESTFLAGS)

docs: build ## Regenerate docs/reference.md
	bin/skerry reference >docs/reference.md

fuzz: ## Fuzz the token, config and bundle parsers, for FUZZTIME each
	go test ./pkg/token -run '^$$' -fuzz FuzzParse -fuzztime $(FUZZTIME)
	go test ./pkg/config -run '^$$' -fuzz FuzzConfigFile -fuzztime $(FUZZTIME)
	go test ./pkg/bootstrap -run '^$$' -fuzz FuzzParseBundle -fuzztime $(FUZZTIME)

race: ## Run the tests that do not link Kubernetes under the race detector; needs a C compiler
	CGO_ENABLED=1 go test -race $$(go list ./pkg/... | grep -Ev '/pkg/(kube|server|cli)')

clean: ## Remove what was built; ./.data stays
	rm -rf bin dist $(PAYLOAD)/*.zst $(PAYLOAD)/index.json

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-8s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

$(PAYLOAD)/index.json: go.mod scripts/runtime.sh cmd/pause/pause.c cmd/containerd/main.go pkg/memory/memory.go pkg/node/payload/pack.go
	@test -e bin/skerry || echo "The first build compiles Kubernetes, etcd and containerd. It is long: about 15 minutes on two cores."
	@scripts/deps.sh build
	@rm -f $(PAYLOAD)/*.zst $@
	@scripts/runtime.sh bin/runtime
	@go run ./cmd/pack-runtime bin/runtime $(PAYLOAD)

$(GOLANGCI):
	GOBIN="$(CURDIR)/bin/tools" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	mv bin/tools/golangci-lint $@
