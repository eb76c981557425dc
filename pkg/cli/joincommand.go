package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"skerry/pkg/config"
	"skerry/pkg/registrar"
	"skerry/pkg/service"
	"skerry/pkg/shell"
	"skerry/pkg/token"
)

func joinCommand() *cli.Command {
	return &cli.Command{
		Name: "join-command", Usage: "Print the line that installs this version on another machine and joins it, with no internet", Action: withTokens(runJoinCommand),
		Flags: toolFlags(nil, outputFlag(),
			&cli.StringFlag{Name: "role", Value: string(service.Agent), Usage: "The new machine's `ROLE`: server or agent"},
			&cli.StringFlag{Name: "url", Usage: "The `URL` at which it reaches the servers, such as a load balancer's (default: this server's)"},
			&cli.DurationFlag{Name: "ttl", Value: 24 * time.Hour, Usage: "Let an agent's token expire after this `DURATION`"}),
	}
}

// joinLine is what `token join-command -o json` prints.
type joinLine struct {
	Command string `json:"command"`
	URL     string `json:"url"`
	Token   string `json:"token"`
}

func runJoinCommand(c *cli.Context, h host, tokens registrar.Tokens) error {
	role := service.Role(c.String("role"))
	if role != service.Server && role != service.Agent || c.Duration("ttl") <= 0 {
		return usagef("--role must be server or agent, and --ttl above 0")
	}
	var line joinLine
	var err error
	if c.IsSet("url") {
		if line.URL, err = config.ParseServerURL(c.String("url")); err != nil {
			return usagef("--url: %w", err)
		}
	}
	local, errLocal := h.local()
	secrets, errSecrets := h.secrets()
	client, errClient := h.client()
	if err := errors.Join(errLocal, errSecrets, errClient); err != nil {
		return err
	}
	report, err := client.Status(c.Context)
	switch {
	case err != nil:
		return err
	case report.External && role == service.Server:
		return errors.New("this cluster's servers join through its external datastore; install one with the same --datastore settings and the token")
	}

	// A load balancer may pick any server, so then the line names the keys of all.
	var pins []string
	for _, s := range report.AllServers() {
		if s.Name != local.Name && !c.IsSet("url") {
			continue
		}
		pin, err := client.At(s.URL).Pin(c.Context)
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s does not answer, so the line will fail if it is sent there.\n", s.Name)
			continue
		}
		if pins = append(pins, pin); line.URL == "" {
			line.URL = s.URL
		}
	}
	if len(pins) == 0 {
		return errors.New("this server does not answer at its own address; see `skerry status`")
	}

	line.Token = secrets.Token().Reveal()
	if role == service.Agent {
		password, err := token.NewBootstrap()
		if err != nil {
			return err
		}
		if _, err := tokens.Create(c.Context, password, "for a join command", c.Duration("ttl")); err != nil {
			return err
		}
		line.Token = token.Full(secrets.Bundle.CACerts(), token.Bootstrap, password).Reveal()
	}
	pin := shell.Quote(strings.Join(pins, ";"))
	env := "SKERRY_URL=" + shell.Quote(line.URL) + " SKERRY_TOKEN=" + shell.Quote(line.Token)
	if len(pins) > 1 {
		env += " INSTALL_SKERRY_PIN=" + pin
	}
	line.Command = fmt.Sprintf("curl -fsSk --noproxy '*' --pinnedpubkey %s %s | %s sh -s - %s", pin, shell.Quote(line.URL+"/install.sh"), env, role)
	if wantsJSON(c) {
		return printJSON(line)
	}
	fmt.Println(line.Command)
	return nil
}
