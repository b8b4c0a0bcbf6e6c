#!/bin/sh
# Builds stock runsc and its sidecars into the folder given, from the gVisor
# module that Paddock uses. It is the benchmark's peer. go.mod lists these
# programs as tools, so that `go mod tidy` keeps what they need.
set -eu
sidecars=$1/gvisor-bin
mkdir -p "$sidecars"

go build -trimpath -o "$1/runsc" gvisor.dev/gvisor/runsc
go build -trimpath -o "$sidecars/gvisor_sentry" gvisor.dev/gvisor/runsc/cmd/sentry
go build -trimpath -o "$sidecars/runsc-netgofer" gvisor.dev/gvisor/runsc/cmd/netgofer

source=$(go list -m -f '{{.Dir}}' gvisor.dev/gvisor)/runsc
compile() {
	gcc -O2 -static -nostdlib -ffreestanding -fno-stack-protector -o "$sidecars/$1" "$source/$2"
}
compile gvisor-sentry-prewarmer prewarmer/prewarmer.c
compile gvisor-proc-umounter procumounter/procumounter.c
compile runsc-fd-parking fdparking/fdparking.c
