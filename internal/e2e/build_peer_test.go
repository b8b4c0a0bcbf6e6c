//go:build linux

package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

var ordinaryDockerfiles = map[string]string{
	"owners": `FROM box
RUN echo app:x:1234:1234::/app:/bin/sh >> /etc/passwd && echo staff:x:50: >> /etc/group
WORKDIR /app
COPY --chown=app:staff a.txt b.txt ./
COPY --chown=7 tree deep/er/
COPY --chmod=600 *.txt /private/
COPY run.sh /bin/
COPY link renamed
USER app
RUN id -u > /tmp/who && pwd >> /tmp/who`,
	"variables": `ARG BASE=box
ARG TOP=global
FROM ${BASE}
ARG TOP
ARG LOCAL="two words"
ENV A=1 B="$LOCAL" C=${MISSING:-fallback} D='$A'
ENV A=2 E=$A
LABEL about="$TOP ${A:+set}"
WORKDIR /one
WORKDIR $TOP
RUN ["/bin/sh", "-c", "echo $A $B $C $D $E $TOP $LOCAL $BASE > out"]
EXPOSE 80 53/udp
ENTRYPOINT ["/bin/echo"]
CMD hello $A`,
	"stages": `FROM box AS make
RUN mkdir -p /out/sub && echo x > /out/sub/x && chown 5:6 /out/sub/x && chmod 4750 /out/sub/x && ln -s sub/x /out/link
FROM scratch
COPY --from=make /out /
COPY --from=0 /out/link /followed
COPY . /context`,
	"archives": `FROM box
ADD tree.tar.gz /unpacked
ADD tree.tar.xz a.txt /both/
COPY tree.tar.gz /kept
RUN rm /unpacked/tree/one && rm -r /home /both/tree/sub && mkdir /both/tree/sub`,
}

func TestBuildsMatchBuildah(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("buildah takes root, or subordinate ids, to give files their owners")
	}
	e := newBuildEnv(t)
	e.Shell(`umask 022; mkdir -p tree/sub tree/empty logs; echo a > a.txt; echo b > b.txt; echo 1 > tree/one; echo 2 > tree/sub/two; chmod 750 tree/sub
		echo true > run.sh; chmod 755 run.sh; ln -s a.txt link; ln -s ../one tree/sub/up; echo > logs/old.log; echo > logs/keep.log; echo > tree/x.tmp
		tar -czf tree.tar.gz --owner 3 --group 4 tree; tar -cJf tree.tar.xz --owner 0 --group 0 tree
		printf '# comment\n**/*.tmp\nlogs\n!logs/keep.log\nDockerfile\n' > .dockerignore`)
	buildah := func(args ...string) string {
		t.Helper()
		storage := []string{"--net", "buildah", "--storage-driver", "vfs", "--root", e.Root + "/buildah", "--runroot", e.Root + "/buildah-run"}
		cmd := exec.CommandContext(t.Context(), "unshare", append(storage, args...)...)
		cmd.Env = []string{"PATH=" + systemPath, "HOME=" + t.TempDir()}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("buildah %q: %v\n%s", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	buildah("tag", buildah("pull", "-q", "docker-archive:"+e.Root+"/image.tar"), "box")
	for name, dockerfile := range ordinaryDockerfiles {
		e.build(dockerfile).WantStatus(0)
		ours, ourConfig := e.exported("app")
		archive := e.Root + "/" + name + ".tar"
		buildah("build", "--isolation", "chroot", "--pull-never", "--format", "docker", "--identity-label=false", "-t", "docker-archive:"+archive, e.Project)
		theirs, theirConfig := describeArchive(t, archive)
		for _, mountPoint := range []string{"dev", "proc", "sys", "run", "etc/hosts", "etc/hostname", "etc/resolv.conf"} {
			delete(theirs, mountPoint)
		}
		all := maps.Clone(ours)
		maps.Copy(all, theirs)
		for _, file := range slices.Sorted(maps.Keys(all)) {
			if ours[file] != theirs[file] {
				t.Errorf("%s: %s is %.80q, and buildah's is %.80q", name, file, ours[file], theirs[file])
			}
		}
		if a, b := settingsOf(ourConfig), settingsOf(theirConfig); a != b {
			t.Errorf("%s: the settings are\n%s, and buildah's are\n%s", name, a, b)
		}
	}
}

func settingsOf(c v1.Config) string {
	return fmt.Sprintf("%q %q %q %q %q %v %v", slices.Sorted(slices.Values(c.Env)), c.User, c.WorkingDir, c.Entrypoint, c.Cmd, c.Labels, c.ExposedPorts)
}
