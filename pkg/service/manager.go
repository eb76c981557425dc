package service

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
	"text/template"
	"time"

	"skerry/pkg/datadir"
)

//go:embed files
var files embed.FS

// The two services. The second does nothing but stop the pods at a shutdown.
const (
	mainService = "skerry"
	podsService = "skerry-pods"
)

// state is how the service is doing.
type state int

const (
	stopped state = iota
	starting
	running
	// failing is a service whose process has ended since it was started.
	failing
)

// manager is systemd or OpenRC.
type manager interface {
	// definition returns a service's template, and where and with which mode it is written.
	definition(service string) (template, path string, mode fs.FileMode)
	reload(context.Context) error
	setEnabled(ctx context.Context, on bool) error
	isEnabled(context.Context) bool
	// start does not wait for the service to be ready.
	start(context.Context) error
	stop(ctx context.Context, service string) error
	state(context.Context) state
	// log returns its last lines, and how to see more.
	log(ctx context.Context, since time.Time) (lines, more string)
}

// findManager returns nil on a host that has neither. An image that is being built has one that does not run.
func findManager() (m manager, runs bool) {
	_, noSystemd := exec.LookPath("systemctl")
	_, noOpenRC := exec.LookPath("openrc-run")
	switch {
	case datadir.Exists("/run/systemd/system"):
		return systemd{}, true
	case noOpenRC == nil:
		return openRC{}, datadir.Exists("/run/openrc")
	case noSystemd == nil:
		return systemd{}, false
	}
	return nil, false
}

// unit is what the templates are filled with.
type unit struct {
	Installation
	// Writable and LowPort are what an unprivileged server needs.
	Writable         []string
	LowPort          bool
	EnvFile, LogFile string
}

// systemdPath writes a path as one word of a unit file.
func systemdPath(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(path) + `"`
}

func (u unit) render(m manager) ([]file, error) {
	u.EnvFile, u.LogFile = envFile, openRCLog
	for _, path := range append([]string{u.DataDir}, u.Writable...) {
		if strings.ContainsAny(path, "\n\r") {
			return nil, fmt.Errorf("a service cannot use the path %q; choose one with no line break", path)
		}
	}
	var out []file
	for _, service := range []string{podsService, mainService} {
		name, path, mode := m.definition(service)
		var text bytes.Buffer
		t, err := template.New(name).Funcs(template.FuncMap{"path": systemdPath}).ParseFS(files, "files/"+name)
		if err == nil {
			err = t.Execute(&text, u)
		}
		if err != nil {
			return nil, err
		}
		out = append(out, file{path, text.Bytes(), mode})
	}
	return out, nil
}

// run returns what a program printed.
func run(ctx context.Context, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	// A daemon that it starts may keep the pipe.
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	text := strings.TrimSpace(string(out))
	if err != nil && (cmd.ProcessState == nil || !cmd.ProcessState.Success()) {
		return text, fmt.Errorf("`%s %s` failed: %w: %s", name, strings.Join(args, " "), err, text)
	}
	return text, nil
}

func do(ctx context.Context, name string, args ...string) error {
	_, err := run(ctx, name, args...)
	return err
}
