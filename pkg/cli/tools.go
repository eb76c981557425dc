package cli

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"go.etcd.io/etcd/etcdctl/v3/ctlv3"
	"golang.org/x/sys/unix"

	"skerry/pkg/config"
	"skerry/pkg/kube/kubectl"
	"skerry/pkg/pki"
)

// toolArgs splits what arrange made of a tool's command line into skerry's settings and the tool's arguments.
func toolArgs(c *cli.Context) (host, []string, error) {
	args := c.Args().Slice()
	end := slices.Index(args, "--")
	in := config.Input{Getenv: os.Getenv, SkipUnreadable: true}
	for _, arg := range args[:end] {
		name, value, _ := splitFlag(arg)
		in.Flags = append(in.Flags, config.Flag{Name: name, Value: value})
	}
	values, err := config.Load(in)
	if err != nil {
		return host{}, nil, err
	}
	h, err := hostOf(values)
	return h, args[end+1:], err
}

func kubectlCommand() *cli.Command {
	return &cli.Command{
		Name:            "kubectl",
		Usage:           "Run kubectl, on this host's cluster unless KUBECONFIG or --kubeconfig names another",
		SkipFlagParsing: true,
		Action: func(c *cli.Context) error {
			h, args, err := toolArgs(c)
			if err != nil {
				return err
			}
			if os.Getenv("KUBECONFIG") == "" {
				if path := h.kubeconfig(); path != "" {
					_ = os.Setenv("KUBECONFIG", path) // the name is valid
				} else if h.values.IsSet("data-dir") && !h.DataDirIsDefault && !hasFlag(args, "kubeconfig") {
					// Falling back on another cluster than the one that was named would be dangerous.
					_, err := h.local()
					return errors.Join(errors.New("found no kubeconfig"), err)
				}
			}
			kubectl.Run(args)
			return nil
		},
	}
}

// kubeconfig returns the admin's kubeconfig, or nothing if kubectl should look in its usual place.
func (h host) kubeconfig() string {
	if local, err := h.local(); err == nil {
		return local.Kubeconfig
	}
	if h.values.IsSet("data-dir") && !h.DataDirIsDefault && !h.values.IsSet("write-kubeconfig") {
		return ""
	}
	for _, path := range []string{h.Kubeconfig, config.SystemKubeconfig} {
		if unix.Access(path, unix.R_OK) == nil {
			return path
		}
	}
	// With nothing else to use, kubectl's complaint about this file says more than one about localhost:8080.
	home, _ := os.UserHomeDir()
	if unix.Access(config.SystemKubeconfig, unix.F_OK) == nil && unix.Access(home+"/.kube/config", unix.F_OK) != nil {
		return config.SystemKubeconfig
	}
	return ""
}

func hasFlag(args []string, name string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return arg == "--"+name || strings.HasPrefix(arg, "--"+name+"=") })
}

func etcdctlCommand() *cli.Command {
	return &cli.Command{
		Name:            "etcdctl",
		Usage:           "Run etcdctl, on this host's etcd unless --endpoints names another",
		SkipFlagParsing: true,
		Action: func(c *cli.Context) error {
			h, args, err := toolArgs(c)
			if err != nil {
				return err
			}
			if err := h.aimEtcdctl(args); err != nil {
				return err
			}
			os.Args = append([]string{"etcdctl"}, args...)
			ctlv3.MustStart()
			return nil
		},
	}
}

// aimEtcdctl sets what the user has not, since etcdctl refuses a setting that it gets twice.
func (h host) aimEtcdctl(args []string) error {
	given := func(flag string) bool {
		return hasFlag(args, flag) || os.Getenv("ETCDCTL_"+strings.ToUpper(flag)) != ""
	}
	local, err := h.local()
	if err != nil {
		needsServer := len(args) > 0 && !slices.ContainsFunc(args, isHelp) && !slices.Contains([]string{"version", "help", "options", "completion"}, args[0])
		if needsServer && !given("endpoints") {
			return err
		}
		return nil
	}
	files := pki.Files{Dir: h.DataDir}
	for flag, value := range map[string]string{
		"endpoints": local.EtcdURL, "cacert": files.Trust(pki.EtcdServerCA), "cert": files.Cert(pki.EtcdClient), "key": files.Key(pki.EtcdClient),
	} {
		if !given(flag) {
			_ = os.Setenv("ETCDCTL_"+strings.ToUpper(flag), value) // the name is valid
		}
	}
	return nil
}
