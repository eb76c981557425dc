package cli

import (
	"os"

	"github.com/urfave/cli/v2"

	"skerry/pkg/agent"
	"skerry/pkg/kube/controllers"
	"skerry/pkg/node/dns"
	"skerry/pkg/server"
	"skerry/pkg/supervisor"
)

// childCommands are the hidden ones as which a server or an agent runs the binary again.
func childCommands() []*cli.Command {
	return []*cli.Command{
		childCommand(server.ControllersCommand, controllers.Run),
		childCommand(agent.NodeCommand, agent.RunChild),
		childCommand(dns.Command, dns.Run),
		{Name: server.DryRunCommand, Hidden: true, Action: func(c *cli.Context) error { return server.DryRun(c.Context, os.Stdin, os.Stdout) }},
	}
}

func childCommand[T any](name string, work supervisor.Work[T]) *cli.Command {
	return &cli.Command{Name: name, Hidden: true, Action: func(c *cli.Context) error {
		if isTerminal(os.Stdin) {
			return usagef("`skerry %s` is for skerry's own use; see `skerry --help`", name)
		}
		if !supervisor.Serve(c.Context, name, work) {
			return errReported
		}
		return nil
	}}
}
