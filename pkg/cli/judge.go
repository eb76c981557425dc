package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"skerry/pkg/agent"
	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/hostnet"
	"skerry/pkg/logging"
	"skerry/pkg/node/member"
	"skerry/pkg/server"
	"skerry/pkg/service"
)

// judge implements service.Judge.
type judge struct {
	warnings io.Writer
	// joinsLater says that the server's address and the token are still to come.
	joinsLater bool
}

func silent() *logging.Stream { return logging.New(io.Discard, logging.Text, false) }

func (j judge) warn(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintf(j.warnings, "Warning: %s.\n", warning)
	}
}

func (j judge) Check(ctx context.Context, role service.Role, values config.Values, now bool) error {
	h, err := hostOf(values)
	if err != nil {
		return err
	}
	_, errState := bootstrap.ReadState(h.DataDir)
	_, errMember := member.Remembered(h.DataDir)
	if err := errors.Join(errState, errMember); datadir.IsNewerFormat(err) {
		return err
	}
	if err := agent.CheckUpgrade(h.DataDir); err != nil {
		return err
	}
	// A service between two attempts has neither the lock nor the ports, but may take them at any moment.
	active := now && service.IsActive(ctx)
	if now && !active && h.DataDir.IsInUse() {
		return fmt.Errorf("a skerry that is not the service is using %s; stop it first, and give its flags here", h.DataDir)
	}
	if role == service.Agent {
		return j.checkAgent(ctx, values, now, active)
	}
	cfg, err := values.Server()
	if j.warn(cfg.Warnings); err != nil || !now {
		return err
	}
	if err := server.Check(ctx, cfg, silent()); err != nil {
		return err
	}
	if !active {
		if err := server.CheckPorts(cfg, silent()); err != nil {
			return err
		}
	}
	node, err := server.NodeOf(cfg, silent())
	if err != nil || cfg.DisableAgent {
		return err
	}
	if err := node.CheckHost(ctx, active); err != nil {
		return fmt.Errorf("%w; or give --disable-agent for a server with no node", err)
	}
	return nil
}

func (j judge) checkAgent(ctx context.Context, values config.Values, now, active bool) error {
	cfg, err := values.Agent()
	if j.warn(cfg.Warnings); err != nil || !now {
		return err
	}
	node, err := agent.ForAgent(cfg, silent())
	if err != nil {
		return err
	}
	if !j.joinsLater {
		if err := node.CheckMembership(); err != nil {
			return err
		}
	}
	return cmp.Or(node.CheckAll(), node.CheckHost(ctx, active))
}

func (judge) Ready(ctx context.Context, role service.Role, values config.Values, since time.Time) error {
	h, err := hostOf(values)
	if err != nil {
		return err
	}
	node, name, err := nodeOf(role, values)
	if err != nil {
		return err
	}
	if role == service.Server {
		report, err := h.status(ctx)
		if err != nil {
			return err
		}
		if own, _ := report.Server(name); !own.Healthy {
			return fmt.Errorf("%s %s", name, cmp.Or(own.Problem, "is not a member yet"))
		}
		if cfg, err := values.Server(); err != nil || cfg.DisableAgent {
			return err
		}
	}
	return node.CheckReady(ctx, since)
}

func nodeOf(role service.Role, values config.Values) (node *agent.Node, name string, err error) {
	if role == service.Agent {
		cfg, err := values.Agent()
		if err == nil {
			node, err = agent.ForAgent(cfg, silent())
		}
		return node, cfg.Node.Name, err
	}
	cfg, err := values.Server()
	if err == nil {
		node, err = server.NodeOf(cfg, silent())
	}
	return node, cfg.Node.Name, err
}

// inspect prints the host as it is, and what the request would change. One with no role asks only the first.
func inspect(c *cli.Context, request service.Request) error {
	installed, err := service.Installed()
	if err != nil {
		return err
	}
	j, report := judge{warnings: io.Discard, joinsLater: true}, service.Report{Role: installed.Role}
	values, err := service.Current()
	if err != nil {
		return err
	}
	if problem := service.Problem(c.Context, j, installed.Role, values); problem != nil {
		report.Problem = problem.Error()
	}
	if now, err := hostOf(values); err == nil && request.Role != "" && now.clusterID() == "" && !values.IsSet("server") {
		// A founder that has lost its data has a token with which it refuses to start, until it is told where to join.
		request.Settings = append(request.Settings, config.Change{Name: "token-file"})
	}
	if request.Role != "" {
		plan, err := service.NewPlan(c.Context, request, j)
		if err != nil {
			return err
		}
		values, report.Role, report.Changes = plan.Values, plan.Role, plan.Changes(c.Context)
	}
	h, errHost := hostOf(values)
	node, name, errNode := nodeOf(report.Role, values)
	last, errLast := h.DataDir.LastVersions()
	if err := cmp.Or(errHost, errNode, errLast); err != nil {
		return err
	}
	report.Name, report.IP, report.Version, report.ClusterID = name, node.IP().String(), last.Skerry, h.clusterID()
	if cfg, err := values.Server(); err == nil && report.Role == service.Server {
		addrs, _ := hostnet.Resolve(cfg) // nodeOf has done the same
		report.URL = "https://" + addrs.Peer.String()
		cluster, _ := h.status(c.Context) // one that does not answer is not serving
		own, _ := cluster.Server(name)
		report.Serving = own.Healthy
	}
	output, err := datadir.Encode(report)
	if err == nil {
		_, err = os.Stdout.Write(output)
	}
	return err
}

// clusterID is empty for a host that has entered none.
func (h host) clusterID() string {
	if stamp, _ := bootstrap.ReadStamp(h.DataDir); stamp != nil {
		return stamp.ClusterID
	}
	if secrets, err := h.secrets(); err == nil {
		return secrets.Bundle.ClusterID
	}
	if view, _ := member.Remembered(h.DataDir); view != nil {
		return view.ClusterID
	}
	return ""
}
