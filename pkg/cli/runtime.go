package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"skerry/pkg/datadir"
	"skerry/pkg/node/images"
	"skerry/pkg/node/payload"
)

func crictlCommand() *cli.Command {
	return runtimeTool("crictl", "Run crictl, on this host's container runtime", func(socket string) []string {
		// With no config file at all, crictl warns of that each time.
		env := []string{"CONTAINER_RUNTIME_ENDPOINT=unix://" + socket}
		if !datadir.Exists("/etc/crictl.yaml") {
			env = append(env, "CRI_CONFIG_FILE="+os.DevNull)
		}
		return env
	})
}

func ctrCommand() *cli.Command {
	return runtimeTool("ctr", "Run ctr, on this host's containerd and in Kubernetes' namespace there", func(socket string) []string {
		return []string{"CONTAINERD_ADDRESS=" + socket, "CONTAINERD_NAMESPACE=" + images.Namespace, "CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=true"}
	})
}

// runtimeTool replaces the process with one of the embedded programs. aim gives the environment
// that points it at a socket; what the user has set stays.
func runtimeTool(name, usage string, aim func(socket string) []string) *cli.Command {
	return &cli.Command{Name: name, Usage: usage, SkipFlagParsing: true, Action: func(c *cli.Context) error {
		h, args, err := toolArgs(c)
		if err != nil {
			return err
		}
		programs, err := payload.Builtin()
		if err != nil {
			return err
		}
		dir, err := programs.Unpack(h.DataDir.Bin(), name)
		if errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%s is closed to this user; use sudo", h.DataDir)
		}
		if err != nil {
			return err
		}
		socket := datadir.ContainerdSocket
		if local, _ := h.DataDir.ReadLocalNode(); local != nil {
			socket = local.Runtime
		}
		env := os.Environ()
		for _, setting := range aim(socket) {
			if key, _, _ := strings.Cut(setting, "="); os.Getenv(key) == "" {
				env = append([]string{setting}, env...)
			}
		}
		return fmt.Errorf("running %s: %w", name, syscall.Exec(filepath.Join(dir, name), append([]string{name}, args...), env))
	}}
}
