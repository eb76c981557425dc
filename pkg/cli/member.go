package cli

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"
)

func memberCommand() *cli.Command {
	return &cli.Command{
		Name:  "member",
		Usage: "List and remove the servers in etcd",
		Subcommands: []*cli.Command{
			{Name: "list", Aliases: []string{"ls"}, Usage: "List the members", Flags: toolFlags(nil, outputFlag()), Action: runMemberList},
			{
				Name: "remove", Aliases: []string{"rm"}, ArgsUsage: "NAME", Usage: "Take a server out of the cluster, unless that would break quorum",
				Flags: toolFlags(nil, yesFlag()), Action: runMemberRemove,
			},
		},
	}
}

func runMemberList(c *cli.Context) error {
	h, err := findHost(c)
	if err != nil {
		return err
	}
	report, err := h.status(c.Context)
	if err != nil {
		return err
	}
	if wantsJSON(c) {
		return printJSON(report.Members)
	}
	rows := [][]string{{"NAME", "ID", "ROLE", "HEALTH", "PEER URL", "URL"}}
	for _, m := range report.Members {
		rows = append(rows, []string{m.Name, m.ID.String(), string(m.Role), health(m.Server), m.PeerURL, m.URL})
	}
	printTable(os.Stdout, rows)
	return nil
}

func runMemberRemove(c *cli.Context) error {
	if c.NArg() != 1 {
		return usagef("`skerry member remove` takes one server's name; `skerry member list` shows them")
	}
	name := c.Args().First()
	h, err := findHost(c)
	if err != nil {
		return err
	}
	client, err := h.client()
	if err != nil {
		return err
	}
	if err := confirm(c.Context, c, fmt.Sprintf("This takes %s out of the cluster, and it can come back only by joining again", name)); err != nil {
		return err
	}
	if err := client.Remove(c.Context, name); err != nil {
		return explainDown(client.URL(), err)
	}
	fmt.Printf("Removed %s.\n", name)
	return nil
}
