# Go fetches this toolchain by itself. gVisor needs it.
export GOTOOLCHAIN := go1.27.3
export CGO_ENABLED := 0

PREFIX  ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)

# scripts/dist.sh sets these two.
BIN          := bin
STRIP        :=
GO_BUILD     := go build -trimpath
STAMP        := -ldflags '$(STRIP) -X github.com/paddock-sandbox/paddock/internal/version.Version=$(VERSION)'
HELPERS      := $(filter-out paddock,$(notdir $(wildcard cmd/*)))
# The kernel and the agent carry no stamp, so they change only when their code does.
STAMPED      := $(filter cmd/paddock cmd/paddockd,$(wildcard cmd/*))
UNSTAMPED    := $(filter-out $(STAMPED),$(wildcard cmd/*))
LINT_VERSION := v2.15.0
LINTER       ?= .tools/golangci-lint-$(LINT_VERSION)/golangci-lint

.PHONY: data-folder fuzz image test-cluster schema build install uninstall test test-deps lint cross demo bench clean
.PHONY: all share dist test-dist

all: build share

build:
	@scripts/build-console.sh
	$(GO_BUILD) $(STAMP) -o $(BIN)/ $(addprefix ./,$(STAMPED))
	$(if $(UNSTAMPED),$(GO_BUILD) -buildvcs=false -ldflags '$(STRIP)' -o $(BIN)/ $(addprefix ./,$(UNSTAMPED)))

# Man pages, completions, the manual and licence notices.
share: build
	scripts/share.sh .tools/share
	scripts/notices.sh ./cmd/... >.tools/share/doc/paddock/NOTICES

# Under sudo, Go is often not on PATH. What `make` built is then installed as it is.
install: $(if $(shell command -v go),all)
	scripts/install.sh bin .tools/share "$(PREFIX)" "$(DESTDIR)$(PREFIX)"

uninstall:
	scripts/install.sh --undo "$(DESTDIR)$(PREFIX)"

# Packages, in release/. For example: make dist PLATFORMS=linux/arm64 FORMATS=deb
dist:
	VERSION="$(VERSION)" scripts/dist.sh

# Installs every kind of package, and a clone, and runs each. `make test` does the quick part.
test-dist: build
	@scripts/need.sh git rpmbuild:rpm zip unzip
	PADDOCK_TEST_FULL=1 PADDOCK_TEST_BIN=$$PWD/bin go test -trimpath -count=1 -timeout 60m -v -run '^TestInstall' ./internal/e2e

# A container image, as `docker save` would write it. For example: make image IMAGE=registry.example.com/paddock:1
IMAGE      ?= paddock:$(VERSION)
IMAGE_FILE ?= paddock-image.tar
image: build
	go run -trimpath ./deploy/image -t "$(IMAGE)" -o "$(IMAGE_FILE)" $(addprefix bin/,paddock $(HELPERS))

test: test-deps build
	scripts/test.sh

# The chart on real kubelets. It needs root, and takes too long for CI.
test-cluster: test-deps build
	scripts/test-cluster.sh

# Pause and fork on the container tier. It needs root, and unpacks CRIU from Debian's unstable release.
.PHONY: test-criu
test-criu: test-deps build
	scripts/test-criu.sh

# See docs/soak.md. For example: make soak OPS=1000 CLIENTS=10 RESTORES=100 SEED=7
.PHONY: soak
soak: build
	@scripts/need.sh mkfs.ext4:e2fsprogs node:nodejs
	PADDOCK_SOAK_OPS=$(or $(OPS),10000) PADDOCK_SOAK_CLIENTS=$(or $(CLIENTS),50) PADDOCK_SOAK_RESTORES=$(or $(RESTORES),3000) \
		PADDOCK_SOAK_SEED=$(or $(SEED),1) PADDOCK_TEST_FULL=1 PADDOCK_TEST_BIN="$(CURDIR)/bin" \
		go test -trimpath ./internal/e2e -count=1 -timeout 3h -v -run '^(TestSoak|TestABadAgent.*)$$'

# Real projects, servers and agents on every tier. For example: make test-work WORK='TestWorkNode/gvisor'
.PHONY: test-work
test-work: test-deps build
	scripts/test-work.sh $(if $(WORK),'$(WORK)')

test-deps:
	@scripts/need.sh git gcc sudo tmux vim python3 curl ps:procps umoci skopeo buildah /usr/share/doc/busybox-static:busybox-static /usr/include/stdio.h:libc6-dev node:nodejs npm
	@scripts/need.sh qemu-system-x86_64:qemu-system-x86 podman runc newuidmap:uidmap mkfs.ext4:e2fsprogs
	@scripts/need.sh Xvfb:xvfb xdotool scrot xev:x11-utils
	@scripts/node-deps.sh >/dev/null
	@scripts/node22.sh >/dev/null
	@scripts/install-agents.sh
	@scripts/conda-tool.sh weed seaweedfs >/dev/null
	@scripts/conda-tool.sh sshd openssh >/dev/null
	@scripts/conda-tool.sh actionlint actionlint >/dev/null
	@scripts/need.sh jq
	@scripts/need.sh node:nodejs npm javac:default-jdk-headless ssh:openssh-client chromium psql:postgresql /usr/lib/postgresql:postgresql openssl nsenter:util-linux \
		/usr/lib/python3/dist-packages/requests:python3-requests /usr/lib/python3/dist-packages/pip:python3-pip /usr/lib/python3/dist-packages/websockets:python3-websockets

lint: $(LINTER)
	@scripts/need.sh node:nodejs npm
	scripts/build-console.sh lint
	go vet -trimpath ./...
	GOFLAGS="$$GOFLAGS -trimpath" $(LINTER) run ./...
	scripts/lint-examples.sh
	scripts/lint-interpreter.sh

.tools/golangci-lint-%/golangci-lint:
	GOBIN="$(abspath $(@D))" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*

# The command line and the Go client must compile wherever a client may be.
cross:
	GOOS=darwin GOARCH=arm64 $(GO_BUILD) -o /dev/null ./cmd/paddock
	GOOS=windows GOARCH=amd64 $(GO_BUILD) -o /dev/null ./cmd/paddock

# Run this after a change to package api or to a route.
schema:
	go run -trimpath ./internal/server/schema api/openapi/openapi.json

# At each release, as root: keep a data folder that all later builds must open.
data-folder: build
	PADDOCK_TEST_BIN="$$PWD/bin" PADDOCK_KEEP_RELEASE="$(or $(RELEASE),$(error name it: RELEASE=NAME))" go test -trimpath -count=1 -run '^TestWriteADataFolder$$' ./internal/e2e

# For example: make fuzz FUZZTIME=5m FUZZ=Index
fuzz:
	@scripts/fuzz.sh "$(or $(FUZZTIME),10s)" "$(FUZZ)"

demo: build
	@scripts/need.sh git
	@scripts/demo.sh

# For example: make bench BENCH='-n 50 start'
bench: build
	@scripts/need.sh git gcc /usr/include/linux/prctl.h:linux-libc-dev mkfs.erofs:erofs-utils busybox:busybox-static runc python3 curl ip:iproute2 \
		bwrap:bubblewrap socat rg:ripgrep qemu-system-x86_64:qemu-system-x86 node:nodejs npm
	scripts/build-runsc.sh .tools/runsc
	go run -trimpath ./bench $(BENCH)

clean:
	rm -rf bin release .tools internal/console/web/node_modules internal/console/assets/* internal/console/assets/.sources
