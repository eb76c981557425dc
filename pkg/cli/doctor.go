package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"skerry/pkg/agent"

	"skerry/pkg/datadir"
	nodehost "skerry/pkg/node/host"
	"skerry/pkg/server"
	"skerry/pkg/token"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:   "doctor",
		Usage:  "Check this host and its cluster, and give the remedy for each failure",
		Flags:  withServerFlags(toolFlags(nil, outputFlag())),
		Action: runDoctor,
	}
}

// diagnosis is what `doctor -o json` prints.
type diagnosis struct {
	Healthy bool              `json:"healthy"`
	Checks  nodehost.Findings `json:"checks"`
}

func runDoctor(c *cli.Context) error {
	h, err := findHost(c)
	if err != nil {
		return err
	}
	running := h.DataDir.IsInUse()
	findings, err := h.examineNode(c.Context, running)
	if err != nil {
		return err
	}
	if datadir.Exists(h.DataDir.Local()) && running {
		findings = append(findings, nodehost.FindingOf("cluster", h.examineCluster(c.Context), "it is healthy"))
	}
	d := diagnosis{Healthy: findings.Err() == nil, Checks: findings}
	if wantsJSON(c) {
		err = printJSON(d)
	} else {
		printFindings(findings)
	}
	if err == nil && !d.Healthy {
		return errReported
	}
	return err
}

// isAgent guesses what this host runs, for the commands that serve both kinds.
func (h host) isAgent() bool {
	if datadir.Exists(h.DataDir.Local()) {
		return false
	}
	cfg, err := h.values.Agent()
	return datadir.Exists(h.DataDir.Membership()) || err == nil && (cfg.Token.Role == token.Agent || cfg.Token.Role == token.Bootstrap)
}

func (h host) examineNode(ctx context.Context, running bool) (nodehost.Findings, error) {
	logs := silent()
	var node *agent.Node
	if h.isAgent() {
		cfg, err := h.values.Agent()
		if err != nil {
			return nil, err
		}
		if node, err = agent.ForAgent(cfg, logs); err != nil {
			return nil, err
		}
	} else {
		cfg, err := h.values.Server()
		if err != nil {
			return nil, err
		}
		if local, _ := h.DataDir.ReadLocal(); cfg.DisableAgent || running && local != nil && local.DisableAgent {
			return nodehost.Findings{nodehost.FindingOf("node", nil, "this server runs none, because of --disable-agent")}, nil
		}
		if node, err = server.NodeOf(cfg, logs); err != nil {
			return nil, err
		}
	}
	return node.Examine(ctx, running), nil
}

func (h host) examineCluster(ctx context.Context) error {
	report, err := h.status(ctx)
	if err == nil && !report.Healthy {
		err = errors.New(strings.Join(report.Problems, ". ") + "; see `skerry status`")
	}
	return err
}

func printFindings(findings nodehost.Findings) {
	rows := [][]string{{"CHECK", "RESULT", "DETAIL"}}
	for _, f := range findings {
		rows = append(rows, []string{f.Check, string(f.Result), f.Detail})
	}
	printTable(os.Stdout, rows)
	for _, f := range findings {
		if f.Remedy != "" {
			fmt.Printf("\nTo mend %s: %s\n", f.Check, f.Remedy)
		}
	}
}
