package cli

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"skerry/pkg/config"
)

// toolSettings are the settings with which any command finds this host's server.
var toolSettings = []string{"config", "data-dir", "debug"}

// shortNames are what the etcd-snapshot commands also call their settings.
var shortNames = map[string]string{"etcd-snapshot-dir": "dir", "etcd-snapshot-name": "name", "etcd-snapshot-compress": "snapshot-compress"}

// newFlag leaves the environment and the defaults to the config package, which ranks them.
func newFlag(s config.Setting, category string, hidden bool, aliases ...string) cli.Flag {
	if s.Short != "" {
		aliases = append(aliases, s.Short)
	}
	usage := s.Usage
	if text := defaultText(s); text != "" {
		usage += " (default: " + text + ")"
	}
	switch {
	case s.Kind == config.Switch:
		return &cli.BoolFlag{Name: s.Name, Aliases: aliases, Usage: usage, Category: category, Hidden: hidden, DisableDefaultText: true}
	case s.IsList():
		return &cli.StringSliceFlag{Name: s.Name, Aliases: aliases, Usage: usage, Category: category, Hidden: hidden, KeepSpace: true}
	default:
		return &cli.StringFlag{Name: s.Name, Aliases: aliases, Usage: usage, Category: category, Hidden: hidden}
	}
}

func defaultText(s config.Setting) string { return s.Default + s.DefaultText }

// serverFlags is every setting. The k3s flags that skerry only recognises are hidden.
func serverFlags() []cli.Flag {
	var flags []cli.Flag
	for _, s := range config.Known() {
		flags = append(flags, newFlag(s, s.Group, s.Group == ""))
	}
	return flags
}

// agentFlags is the settings of a node, and the k3s flags that skerry only recognises.
func agentFlags() []cli.Flag {
	var flags []cli.Flag
	for _, s := range config.Known() {
		// k3s's agent takes the last, so it gets a warning and not an error.
		if s.ForAgents() || s.Group == "" || s.Name == "node-external-ip" {
			flags = append(flags, newFlag(s, s.Group, !s.ForAgents()))
		}
	}
	return flags
}

// settingFlags is the named settings.
func settingFlags(names ...string) []cli.Flag {
	var flags []cli.Flag
	for _, s := range config.Settings() {
		if slices.Contains(names, s.Name) {
			flags = append(flags, newFlag(s, "", false, strings.Fields(shortNames[s.Name])...))
		}
	}
	return flags
}

// withServerFlags adds, hidden, the server's other settings, so that its flags can be passed as they are.
func withServerFlags(flags []cli.Flag) []cli.Flag {
	for _, s := range config.Known() {
		if findFlag(flags, s.Name) == nil && !strings.HasPrefix(s.Name, "cluster-reset") {
			flags = append(flags, newFlag(s, "", true))
		}
	}
	return flags
}

// toolFlags is the flags of a command that works on this host's server.
func toolFlags(settings []string, own ...cli.Flag) []cli.Flag {
	return append(own, settingFlags(slices.Concat(toolSettings, settings)...)...)
}

func outputFlag() cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "Print in this `FORMAT`: text or json (default: text)", Action: func(_ *cli.Context, format string) error {
		if format != "text" && format != "json" {
			return usagef("--output must be text or json")
		}
		return nil
	}}
}

func yesFlag() cli.Flag {
	return &cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "Do not ask first", DisableDefaultText: true}
}

// load merges the command's flags with the environment and the config files.
func load(c *cli.Context, skipUnreadable bool) (config.Values, error) {
	in := inputOf(c)
	in.SkipUnreadable = skipUnreadable
	return config.Load(in)
}

func inputOf(c *cli.Context) config.Input {
	in := config.Input{Getenv: os.Getenv}
	for _, s := range config.Known() {
		if findFlag(c.Command.Flags, s.Name) == nil || !c.IsSet(s.Name) {
			continue
		}
		values := []string{c.String(s.Name)}
		if s.IsList() {
			values = c.StringSlice(s.Name)
		} else if s.Kind == config.Switch {
			values = []string{strconv.FormatBool(c.Bool(s.Name))}
		}
		for _, value := range values {
			in.Flags = append(in.Flags, config.Flag{Name: s.Name, Value: value})
		}
	}
	return in
}

func loadServer(c *cli.Context) (config.Values, config.Server, error) {
	values, err := load(c, false)
	if err != nil {
		return config.Values{}, config.Server{}, err
	}
	cfg, err := values.Server()
	return values, cfg, err
}
