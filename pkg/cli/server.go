package cli

import (
	"github.com/urfave/cli/v2"

	"skerry/pkg/server"
)

func (r *run) serverCommand() *cli.Command {
	return &cli.Command{
		Name:  "server",
		Usage: "Run a server: found a cluster, join one, or start again",
		Flags: serverFlags(),
		Action: func(c *cli.Context) error {
			_, cfg, err := loadServer(c)
			if err != nil {
				return err
			}
			logs := r.openLogs(cfg.Common, cfg.Warnings)
			ctx, stop := interruptible(c)
			defer stop()
			if cfg.Reset {
				// A reset is for when quorum is gone, and asks nobody. A restore still checks.
				return restore(ctx, c, logs, restoreOptions{source: cfg.RestorePath, force: cfg.RestorePath == ""})
			}
			return server.Run(ctx, cfg, logs, r.argv)
		},
	}
}
