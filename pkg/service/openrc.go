package service

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"skerry/pkg/datadir"
)

const openRCLog = "/var/log/skerry.log"

type openRC struct{}

func (openRC) definition(service string) (string, string, fs.FileMode) {
	return service + ".openrc", "/etc/init.d/" + service, 0o755
}

func (openRC) reload(ctx context.Context) error { return do(ctx, "rc-update", "--update") }

func (openRC) setEnabled(ctx context.Context, on bool) error {
	if on {
		return do(ctx, "rc-update", "add", mainService, "default")
	}
	return do(ctx, "rc-update", "del", mainService, "default")
}

func (openRC) isEnabled(context.Context) bool {
	return datadir.Exists("/etc/runlevels/default/" + mainService)
}

func (openRC) start(ctx context.Context) error { return do(ctx, "rc-service", mainService, "start") }

func (openRC) stop(ctx context.Context, service string) error {
	return do(ctx, "rc-service", "--ifexists", service, "stop")
}

func (openRC) state(ctx context.Context) state {
	if do(ctx, "rc-service", mainService, "status") != nil {
		return stopped
	}
	// Between two runs, the supervisor still names the process that has ended.
	pid, err := os.ReadFile("/run/openrc/options/" + mainService + "/child_pid")
	switch {
	case err != nil:
		return starting
	case !datadir.Exists("/proc/" + strings.TrimSpace(string(pid))):
		return failing
	}
	return running
}

func (openRC) log(ctx context.Context, _ time.Time) (string, string) {
	lines, _ := run(ctx, "tail", "-n", fmt.Sprint(logLines), openRCLog)
	return lines, openRCLog
}
