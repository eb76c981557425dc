package cli

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"skerry/pkg/fleet"
	"skerry/pkg/supervisor"
)

func fleetCommand() *cli.Command {
	flags := func(own ...cli.Flag) []cli.Flag {
		return append([]cli.Flag{&cli.StringFlag{Name: "file", Aliases: []string{"f"}, Value: "fleet.yaml", Usage: "The `FILE` that lists the hosts"}}, own...)
	}
	return &cli.Command{
		Name:  "fleet",
		Usage: "Install, upgrade and remove skerry on many hosts, over SSH",
		Subcommands: []*cli.Command{
			{
				Name: "apply", Usage: "Bring the hosts into line with the file and with this binary", Action: withFleet(runFleetApply),
				Flags: flags(
					&cli.BoolFlag{Name: "dry-run", Usage: "Check the hosts and show the plan, but change nothing", DisableDefaultText: true},
					&cli.StringSliceFlag{Name: "binary", Usage: "Install the skerry in `FILE` on the hosts of its architecture, and not this one"},
					&cli.BoolFlag{Name: "no-drain", Usage: "Restart agents with their pods running", DisableDefaultText: true},
					&cli.DurationFlag{Name: "wait", Value: 5 * time.Minute, Usage: "Give up on a host, a drain or the cluster's health after this `DURATION`"}),
			},
			{Name: "status", Usage: "Show each host's state; exit with 0 only when all are ready", Flags: flags(outputFlag()), Action: withFleet(runFleetStatus)},
			{Name: "reset", Usage: "Uninstall skerry from every host", Flags: flags(yesFlag(), purgeFlag(), forceFlag()), Action: withFleet(runFleetReset)},
		},
	}
}

func withFleet(action func(*cli.Context, fleet.File) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		file, err := fleet.Load(c.String("file"))
		if err != nil {
			return err
		}
		ctx, stop := interruptible(c)
		defer stop()
		c.Context = ctx
		return action(c, file)
	}
}

func runFleetApply(c *cli.Context, file fleet.File) error {
	opts := fleet.Options{DryRun: c.Bool("dry-run"), NoDrain: c.Bool("no-drain"), Wait: c.Duration("wait"), Out: os.Stdout, Progress: os.Stderr}
	if opts.Wait <= 0 {
		return usagef("--wait must be above 0, since each step waits for the one before")
	}
	for _, path := range append(c.StringSlice("binary"), supervisor.Executable()) {
		binary, err := fleet.OpenBinary(path)
		if err != nil {
			return err
		}
		opts.Binaries = append(opts.Binaries, binary)
	}
	return file.Apply(c.Context, opts)
}

func runFleetStatus(c *cli.Context, file fleet.File) error {
	status := file.Status(c.Context)
	if wantsJSON(c) {
		if err := printJSON(status); err != nil {
			return err
		}
	} else {
		rows := [][]string{{"HOST", "ROLE", "NAME", "VERSION", "STATE"}}
		for _, h := range status.Hosts {
			rows = append(rows, []string{h.Address, string(h.Role), h.Name, h.Version, cmp.Or(h.Problem, "ready")})
		}
		printTable(os.Stdout, rows)
		for _, problem := range status.Problems {
			fmt.Printf("Problem: %s.\n", problem)
		}
	}
	if !status.Healthy {
		return errReported
	}
	return nil
}

func runFleetReset(c *cli.Context, file fleet.File) error {
	what := fmt.Sprintf("This ends the cluster, and deletes skerry and its data on %d hosts", len(file.Hosts))
	if !c.Bool("purge") {
		what += " but for snapshots, volumes and the token"
	}
	if err := confirm(c.Context, c, what); err != nil {
		return err
	}
	return file.Reset(c.Context, os.Stderr, fmt.Sprint("--purge=", c.Bool("purge")), fmt.Sprint("--force=", c.Bool("force")))
}
