package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"skerry/pkg/config"
	"skerry/pkg/kube/kubelet"
	"skerry/pkg/logging"
	"skerry/pkg/service"
	"skerry/pkg/teardown"
)

func (r *run) killallCommand() *cli.Command {
	return &cli.Command{
		Name: "killall", Usage: "Stop skerry and its pods, and remove their mounts, links and packet rules; the data stays", Flags: toolFlags(nil),
		Action: r.rootOnly(func(c *cli.Context, h host) error {
			if err := h.killall(c.Context); err != nil {
				return err
			}
			fmt.Println("skerry and its pods are stopped.")
			return nil
		}),
	}
}

// rootOnly has another user's command run again through sudo.
func (r *run) rootOnly(action func(*cli.Context, host) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if os.Geteuid() != 0 {
			return asRoot(c.Context, os.Stdin, r.argv[1:]...)
		}
		h, err := findInstalledHost(c)
		if err != nil {
			return err
		}
		return action(c, h)
	}
}

// findInstalledHost is the service's host, if there is a service, even while its settings cannot be read.
func findInstalledHost(c *cli.Context) (host, error) {
	h, err := findHost(c)
	installed, _ := service.Installed() // without it, the settings count
	switch {
	case installed.DataDir == "":
		return h, err
	case err == nil && h.values.IsSet("data-dir") && !h.DataDirIsDefault && string(h.DataDir) != installed.DataDir:
		return host{}, fmt.Errorf("this host's service uses %s, and not %s; leave out --data-dir and --config", installed.DataDir, h.DataDir)
	case err == nil:
		return h, nil
	}
	fmt.Fprintf(os.Stderr, "Going on with the settings of the last installation: %v\n", err)
	values, err := config.Load(config.Input{Getenv: func(string) string { return "" }, Flags: []config.Flag{
		{Name: "config", Value: os.DevNull}, {Name: "data-dir", Value: installed.DataDir}, {Name: "kubelet-arg", Value: "root-dir=" + installed.KubeletRoot},
	}})
	if err != nil {
		return host{}, err
	}
	return hostOf(values)
}

func (h host) teardown() teardown.Host {
	return teardown.Host{Dir: h.DataDir, KubeletRoot: kubelet.Root(h.values.KubeletArgs()), Logs: logging.New(os.Stderr, h.LogFormat, h.Debug)}
}

func (h host) killall(ctx context.Context) error {
	if err := service.Stop(ctx); err != nil {
		return err
	}
	if err := h.teardown().StopSkerry(ctx); err != nil {
		return err
	}
	return h.teardown().Clear(ctx)
}

func runStopPods(c *cli.Context) error {
	h, err := findInstalledHost(c)
	if err != nil {
		return err
	}
	return h.teardown().StopPods(c.Context)
}
