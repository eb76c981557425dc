package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"skerry/pkg/config"
	"skerry/pkg/server"
)

func (r *run) configCommand() *cli.Command {
	return &cli.Command{
		Name:  "config",
		Usage: "Check and show a server's settings",
		Subcommands: []*cli.Command{
			{Name: "check", Usage: "Check the settings as `skerry server` would, and change nothing", Flags: serverFlags(), Action: r.runConfigCheck},
			{Name: "show", Usage: "Print each setting and where it came from", Flags: append(serverFlags(), outputFlag()), Action: runConfigShow},
		},
	}
}

func (r *run) runConfigCheck(c *cli.Context) error {
	values, cfg, err := loadServer(c)
	if err != nil {
		return err
	}
	if err := server.Check(c.Context, cfg, r.serverLogs(cfg)); err != nil {
		return err
	}
	if len(values.Files) == 0 {
		fmt.Println("The settings are valid. There is no config file.")
	} else {
		fmt.Printf("The settings are valid, with those in %s.\n", strings.Join(values.Files, ", "))
	}
	return nil
}

// shownSetting is one value. A setting with several values has a row for each.
type shownSetting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

func runConfigShow(c *cli.Context) error {
	values, cfg, err := loadServer(c)
	if err != nil {
		return err
	}
	derived := map[string]string{
		"data-dir": string(cfg.DataDir), "node-name": cfg.Node.Name, "write-kubeconfig": cfg.Kubeconfig,
		"cluster-dns": cfg.Wishes.ClusterDNS.String(), "etcd-snapshot-dir": cfg.DataDir.Snapshots(),
	}
	var shown []shownSetting
	for _, s := range config.Settings() {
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

func redact(s config.Setting, value string) string {
	if s.Secret && value != "" {
		return "(hidden)"
	}
	return value
}
