package cli

import (
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"skerry/pkg/config"
)

// arrange puts a command line into the order that urfave/cli needs: commands, flags, arguments.
// Users may write flags anywhere. It also turns short names into long ones, which the library will
// not take mixed.
//
// For a tool that parses its own flags, skerry's come before a "--" and the tool's after it.
func arrange(commands []*cli.Command, args []string) ([]string, error) {
	var path, rest, operands []string
	var command *cli.Command
	for len(args) > 0 && (command == nil || !command.SkipFlagParsing) {
		arg := args[0]
		args = args[1:]
		switch {
		case arg == "--":
			operands, args = append(operands, args...), nil
		case isFlag(arg):
			rest = append(rest, arg)
			if name, _, hasValue := splitFlag(arg); !hasValue && len(args) > 0 && takesValue(command, commands, name) {
				rest, args = append(rest, args[0]), args[1:]
			}
		case arg == "help" && len(commands) > 0:
			rest = append(rest, "--help")
		case len(commands) > 0:
			if command = findCommand(commands, arg); command == nil {
				return nil, unknownCommand(path, arg, commands)
			}
			path, commands = append(path, command.Name), command.Subcommands
		default:
			operands = append(operands, arg)
		}
	}
	if command != nil && command.SkipFlagParsing {
		if slices.Contains(rest, "--help") {
			return slices.Concat(path, []string{"--", "--help"}), nil
		}
		flags, err := spellOut(settingFlags(toolSettings...), rest, path)
		return slices.Concat(path, flags, []string{"--"}, args), err
	}
	if command == nil && slices.ContainsFunc(rest, func(arg string) bool { return arg == "--version" || arg == "-v" }) {
		return []string{"--version"}, nil
	}
	if command == nil || len(command.Subcommands) > 0 {
		if slices.ContainsFunc(rest, isHelp) || command == nil && len(rest) == 0 {
			return append(path, "--help"), nil
		}
		if command == nil {
			return nil, usagef("no command was given; see `skerry --help`")
		}
		return path, nil
	}
	flags, err := spellOut(command.Flags, rest, path)
	if len(operands) > 0 && !slices.Contains(flags, "--help") {
		flags = slices.Concat(flags, []string{"--"}, operands)
	}
	return append(path, flags...), err
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

func isHelp(arg string) bool { return arg == "--help" || arg == "-h" }

func splitFlag(arg string) (name, value string, hasValue bool) {
	return strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
}

func findFlag(flags []cli.Flag, name string) cli.DocGenerationFlag {
	for _, f := range flags {
		if slices.Contains(f.Names(), name) {
			return f.(cli.DocGenerationFlag)
		}
	}
	return nil
}

// takesValue looks in the command so far and in all that may follow it.
func takesValue(command *cli.Command, below []*cli.Command, name string) bool {
	var flags []cli.Flag
	if command != nil {
		flags = command.Flags
	}
	walk(below, "", func(_ string, c *cli.Command) { flags = slices.Concat(flags, c.Flags) })
	f := findFlag(flags, name)
	return f != nil && f.TakesValue()
}

// spellOut writes each flag as --name=value or --name.
func spellOut(known []cli.Flag, args, path []string) ([]string, error) {
	command := strings.Join(append([]string{"skerry"}, path...), " ")
	var out []string
	for i := 0; i < len(args); i++ {
		if isHelp(args[i]) {
			return []string{"--help"}, nil
		}
		name, value, hasValue := splitFlag(args[i])
		f := findFlag(known, name)
		if f == nil {
			return nil, unknownFlag(command, name, known)
		}
		if !hasValue && f.TakesValue() {
			// An unset shell variable leaves the next flag where the value should be.
			if i++; i == len(args) || isKnownFlag(known, args[i]) && !strings.HasSuffix(name, "-arg") {
				return nil, usagef("--%s needs a value", f.Names()[0])
			}
			value, hasValue = args[i], true
		}
		// An unset shell variable must not turn a join into a founding, or a restore into a reset.
		// A missing token is caught where one is needed, with a better message.
		if hasValue && strings.Trim(value, ", \t\r\n") == "" && !isSecretFlag(name) {
			return nil, usagef("--%s is empty; give it a value, or leave it out", f.Names()[0])
		}
		arg := "--" + f.Names()[0]
		if hasValue {
			arg += "=" + value
		}
		out = append(out, arg)
	}
	return out, nil
}

func isKnownFlag(known []cli.Flag, arg string) bool {
	if !strings.HasPrefix(arg, "--") || len(arg) == 2 {
		return false
	}
	name, _, _ := splitFlag(arg)
	return findFlag(known, name) != nil
}

// wordLike tells a mistyped name, which is worth repeating, from what may be a token.
var wordLike = regexp.MustCompile(`^[A-Za-z][A-Za-z3_-]{0,39}$`)

func unknownFlag(command, name string, known []cli.Flag) error {
	var names []string
	for _, f := range known {
		if f.(cli.VisibleFlag).IsVisible() {
			names = append(names, f.Names()[0])
		}
	}
	if !wordLike.MatchString(name) || len(names) == 0 {
		return usagef("`%s` was given a flag that it does not have; see `%[1]s --help`", command)
	}
	return usagef("`%s` has no flag --%s; did you mean --%s?", command, name, config.Nearest(name, names))
}

func unknownCommand(path []string, name string, commands []*cli.Command) error {
	parent := strings.Join(append([]string{"skerry"}, path...), " ")
	if !wordLike.MatchString(name) {
		name = "by that name"
	}
	return usagef("`%s` has no command %s; its commands are %s", parent, name, strings.Join(commandNames(commands), ", "))
}
