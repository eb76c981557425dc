package cli

import (
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/urfave/cli/v2"

	"skerry/pkg/registrar"
	"skerry/pkg/token"
)

func tokenCommand() *cli.Command {
	return &cli.Command{
		Name:  "token",
		Usage: "Manage the expiring tokens with which agents join, and print the line that adds a machine",
		Subcommands: []*cli.Command{
			{
				Name: "create", ArgsUsage: "[TOKEN]", Usage: "Print a new token, which admits agents and nothing else", Action: withTokens(runTokenCreate),
				Flags: toolFlags(nil, outputFlag(),
					&cli.DurationFlag{Name: "ttl", Value: 24 * time.Hour, Usage: "Let the token expire after this `DURATION`; 0 is never"},
					&cli.StringFlag{Name: "description", Usage: "A `TEXT` that says what the token is for"}),
			},
			joinCommand(),
			{Name: "list", Aliases: []string{"ls"}, Usage: "List the tokens that are still valid", Flags: toolFlags(nil, outputFlag()), Action: withTokens(runTokenList)},
			{
				Name: "delete", Aliases: []string{"rm"}, ArgsUsage: "TOKEN...", Usage: "End tokens, named whole or by ID; nodes that joined with them stay",
				Flags: toolFlags(nil, yesFlag()), Action: withTokens(runTokenDelete),
			},
		},
	}
}

// withTokens reaches this host's server as the admin.
func withTokens(action func(*cli.Context, host, registrar.Tokens) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		h, err := findHost(c)
		if err != nil {
			return err
		}
		local, err := h.local()
		if err != nil {
			return err
		}
		kube, err := h.admin(local.URL)
		if err != nil {
			return err
		}
		return explainDown(local.URL, action(c, h, registrar.Tokens{Kube: kube}))
	}
}

func runTokenCreate(c *cli.Context, h host, tokens registrar.Tokens) error {
	if c.NArg() > 1 || c.Duration("ttl") < 0 {
		return usagef("`skerry token create` takes one token at most, and no --ttl below 0")
	}
	secrets, err := h.secrets()
	if err != nil {
		return err
	}
	password := c.Args().First()
	if password == "" {
		if password, err = token.NewBootstrap(); err != nil {
			return err
		}
	}
	created, err := tokens.Create(c.Context, password, c.String("description"), c.Duration("ttl"))
	if err != nil {
		return err
	}
	full := token.Full(secrets.Bundle.CACerts(), token.Bootstrap, password).Reveal()
	if wantsJSON(c) {
		return printJSON(struct {
			Token string `json:"token"`
			registrar.Expiring
		}{full, created})
	}
	fmt.Println(full)
	return nil
}

func runTokenList(c *cli.Context, _ host, tokens registrar.Tokens) error {
	list, err := tokens.List(c.Context)
	if err != nil {
		return err
	}
	if wantsJSON(c) {
		return printJSON(list)
	}
	rows := [][]string{{"ID", "EXPIRES", "DESCRIPTION"}}
	for _, t := range list {
		expires := "never"
		if t.ExpiresAt != nil {
			expires = t.ExpiresAt.Format(time.RFC3339)
		}
		rows = append(rows, []string{t.ID, expires, strings.Join(strings.FieldsFunc(t.Description, unicode.IsControl), " ")})
	}
	printTable(os.Stdout, rows)
	return nil
}

func runTokenDelete(c *cli.Context, _ host, tokens registrar.Tokens) error {
	var ids []string
	for _, arg := range c.Args().Slice() {
		id, ok := token.ParseBootstrapID(arg)
		if !ok {
			// The argument is not repeated, since it may be another kind of token.
			return usagef("only an expiring token can be deleted; give it whole, or its ID from `skerry token list`")
		}
		ids = append(ids, id)
	}
	if len(ids) == 0 {
		return usagef("`skerry token delete` takes a token, or its ID from `skerry token list`")
	}
	if err := confirm(c.Context, c, "This ends "+strings.Join(ids, ", ")+", and no agent can join with it afterwards"); err != nil {
		return err
	}
	for _, id := range ids {
		if err := tokens.Delete(c.Context, id); err != nil {
			return err
		}
		fmt.Printf("Deleted %s.\n", id)
	}
	return nil
}
