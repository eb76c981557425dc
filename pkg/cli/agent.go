package cli

import (
	"github.com/urfave/cli/v2"

	"skerry/pkg/agent"
)

func (r *run) agentCommand() *cli.Command {
	return &cli.Command{
		Name:  "agent",
		Usage: "Run a node alone: join the cluster at --server, or start again",
		Flags: agentFlags(),
		Action: func(c *cli.Context) error {
			values, err := load(c, false)
			if err != nil {
				return err
			}
			cfg, err := values.Agent()
			if err != nil {
				return err
			}
			ctx, stop := interruptible(c)
			defer stop()
			return agent.Run(ctx, cfg, r.openLogs(cfg.Common, cfg.Warnings))
		},
	}
}
