package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"skerry/pkg/agent"
	"skerry/pkg/config"
	"skerry/pkg/server"
)

func (r *run) configCommand() *cli.Command {
	return &cli.Command{
		Name:  "config",
		Usage: "Check and show this host's settings",
		Subcommands: []*cli.Command{
			{Name: "check", Usage: "Check the settings as `skerry server` or `skerry agent` would, and change nothing", Flags: serverFlags(), Action: r.runConfigCheck},
			{Name: "show", Usage: "Print each setting and where it came from", Flags: append(serverFlags(), outputFlag()), Action: runConfigShow},
		},
	}
}

func (r *run) runConfigCheck(c *cli.Context) error {
	values, err := load(c, false)
	if err != nil {
		return err
	}
	if err := r.check(c.Context, values); err != nil {
		return err
	}
	if len(values.Files) == 0 {
		fmt.Println("The settings are valid. There is no config file.")
	} else {
		fmt.Printf("The settings are valid, with those in %s.\n", strings.Join(values.Files, ", "))
	}
	return nil
}

func (r *run) check(ctx context.Context, values config.Values) error {
	if h, err := hostOf(values); err == nil && h.isAgent() {
		cfg, err := values.Agent()
		if err != nil {
			return err
		}
		node, err := agent.ForAgent(cfg, r.openLogs(cfg.Common, cfg.Warnings))
		if err != nil {
			return err
		}
		return node.CheckAll()
	}
	cfg, err := values.Server()
	if err != nil {
		return err
	}
	return server.Check(ctx, cfg, r.openLogs(cfg.Common, cfg.Warnings))
}

// shownSetting is one value. A setting with several values has a row for each.
type shownSetting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

func runConfigShow(c *cli.Context) error {
	values, err := load(c, false)
	if err != nil {
		return err
	}
	settings, derived, err := settingsToShow(values)
	if err != nil {
		return err
	}
	var shown []shownSetting
	for _, s := range settings {
		items := values.Get(s.Name)
		if len(items) == 0 {
			items = []config.Item{{Text: derived[s.Name]}}
		}
		for _, item := range items {
			shown = append(shown, shownSetting{Name: s.Name, Value: redact(s, item.Text), Source: item.Source.String()})
		}
	}
	if wantsJSON(c) {
		return printJSON(shown)
	}
	rows := [][]string{{"SETTING", "VALUE", "SOURCE"}}
	for _, s := range shown {
		rows = append(rows, []string{s.Name, s.Value, s.Source})
	}
	printTable(os.Stdout, rows)
	return nil
}

// settingsToShow returns those of this kind of host, and the defaults that depend on it.
func settingsToShow(values config.Values) ([]config.Setting, map[string]string, error) {
	if h, err := hostOf(values); err == nil && h.isAgent() {
		cfg, err := values.Agent()
		settings := slices.DeleteFunc(config.Settings(), func(s config.Setting) bool { return !s.ForAgents() })
		return settings, map[string]string{"data-dir": string(cfg.DataDir), "node-name": cfg.Node.Name}, err
	}
	cfg, err := values.Server()
	return config.Settings(), map[string]string{
		"data-dir": string(cfg.DataDir), "node-name": cfg.Node.Name, "write-kubeconfig": cfg.Kubeconfig,
		"cluster-dns": cfg.Wishes.ClusterDNS.String(), "etcd-snapshot-dir": cfg.DataDir.Snapshots(),
	}, err
}

func redact(s config.Setting, value string) string {
	if s.Secret && value != "" {
		return "(hidden)"
	}
	return value
}
