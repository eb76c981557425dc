package cli

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"

	"skerry/pkg/config"
)

func referenceCommand() *cli.Command {
	return &cli.Command{
		Name: "reference", Usage: "Print docs/reference.md", Hidden: true,
		Action: func(*cli.Context) error {
			writeReference(os.Stdout, (&run{}).newApp().Commands)
			return nil
		},
	}
}

func writeReference(w io.Writer, commands []*cli.Command) {
	fmt.Fprint(w, `# Commands and flags

<!-- Generated from the code by "make docs". -->

Flags may stand anywhere on the command line. Results go to standard output, and logs and progress to
standard error. The exit code is 0 on success, 1 on failure and 2 on wrong usage.
[Configuration](configuration.md) says how flags combine with the environment and config files.
`)
	walk(commands, "skerry", func(path string, c *cli.Command) {
		if c.Hidden || len(c.Subcommands) > 0 {
			return
		}
		fmt.Fprintf(w, "\n## %s\n\n%s.\n", strings.TrimSpace(path+" "+c.ArgsUsage), c.Usage)
		if len(c.Aliases) > 0 {
			fmt.Fprintf(w, "It is also called `%s`.\n", strings.Join(c.Aliases, "`, `"))
		}
		switch {
		case path == "skerry server":
			writeSettings(w)
		case path == "skerry agent":
			var names []string
			for _, s := range config.Settings() {
				if s.ForAgents() {
					names = append(names, s.Name)
				}
			}
			fmt.Fprintf(w, "It takes any of the cluster's tokens, and these flags of `skerry server`: `--%s`.\n", strings.Join(names, "`, `--"))
		case c.SkipFlagParsing:
			fmt.Fprintf(w, "All that follows `%s` is its own, so skerry's `--data-dir` and `--config` go before it.\n", c.Name)
		case strings.HasPrefix(path, "skerry config "):
			fmt.Fprintln(w, "It takes the flags of `skerry server`.")
			writeFlags(w, c.Flags[len(serverFlags()):])
		default:
			writeFlags(w, c.Flags)
		}
	})
}

func writeSettings(w io.Writer) {
	group := ""
	for _, s := range config.Settings() {
		if s.Group != group {
			group = s.Group
			fmt.Fprintf(w, "\n### %s\n\n| Flag | Meaning | Environment |\n|---|---|---|\n", group)
		}
		fmt.Fprintf(w, "%s `%s` |\n", flagCells(newFlag(s, "", false)), s.Env()[0])
	}
	fmt.Fprint(w, "\n### k3s settings that skerry does not act on\n\n| Settings | Result | Reason |\n|---|---|---|\n")
	foreign := config.ForeignSettings()
	var names []string
	for i, f := range foreign {
		if names = append(names, f.Name); i+1 < len(foreign) && foreign[i+1].Reason == f.Reason {
			continue
		}
		result := "A warning"
		if f.Refused {
			result = "Refused"
		}
		fmt.Fprintf(w, "| `%s` | %s | %s |\n", strings.Join(names, "`, `"), result, f.Reason)
		names = nil
	}
}

func writeFlags(w io.Writer, flags []cli.Flag) {
	if len(flags) > 0 {
		fmt.Fprint(w, "\n| Flag | Meaning |\n|---|---|\n")
	}
	hidden := false
	for _, f := range flags {
		if f.(cli.VisibleFlag).IsVisible() {
			fmt.Fprintln(w, flagCells(f))
		} else {
			hidden = true
		}
	}
	if hidden {
		fmt.Fprint(w, "\nIt also accepts the other flags of `skerry server`.\n")
	}
}

var placeholder = regexp.MustCompile("`([^`]+)`")

func flagCells(f cli.Flag) string {
	usage := f.(cli.DocGenerationFlag).GetUsage()
	var names []string
	for _, name := range f.Names() {
		names = append(names, strings.Repeat("-", min(len(name), 2))+name)
	}
	if m := placeholder.FindStringSubmatch(usage); m != nil {
		names[0] += " " + m[1]
	}
	if _, repeats := f.(*cli.StringSliceFlag); repeats {
		usage += ". Repeatable"
	}
	return fmt.Sprintf("| `%s` | %s. |", strings.Join(names, "`, `"), strings.ReplaceAll(usage, "`", ""))
}
