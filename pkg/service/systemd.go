package service

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"skerry/pkg/datadir"
)

type systemd struct{}

func (systemd) definition(service string) (string, string, fs.FileMode) {
	return service + ".service", "/etc/systemd/system/" + service + ".service", 0o644
}

func (systemd) reload(ctx context.Context) error { return do(ctx, "systemctl", "daemon-reload") }

func (systemd) setEnabled(ctx context.Context, on bool) error {
	if on {
		return do(ctx, "systemctl", "enable", mainService)
	}
	return do(ctx, "systemctl", "disable", mainService)
}

func (systemd) isEnabled(ctx context.Context) bool {
	return do(ctx, "systemctl", "is-enabled", mainService) == nil
}

func (systemd) start(ctx context.Context) error {
	_ = do(ctx, "systemctl", "reset-failed", mainService) // a unit that is not loaded has not failed
	return do(ctx, "systemctl", "start", "--no-block", mainService)
}

func (s systemd) stop(ctx context.Context, service string) error {
	if _, path, _ := s.definition(service); !datadir.Exists(path) {
		return nil
	}
	return do(ctx, "systemctl", "stop", service)
}

func (systemd) state(ctx context.Context) state {
	switch sub, _ := run(ctx, "systemctl", "show", "--property=SubState", "--value", mainService); sub {
	case "running":
		return running
	case "start-pre", "start":
		return starting
	case "auto-restart", "auto-restart-queued", "failed":
		return failing
	}
	return stopped
}

func (systemd) log(ctx context.Context, since time.Time) (string, string) {
	lines, _ := run(ctx, "journalctl", "--quiet", "--no-pager", "--output=cat", fmt.Sprint("--lines=", logLines), fmt.Sprint("--since=@", since.Unix()), "--unit", mainService)
	return lines, "`journalctl -u skerry`"
}
