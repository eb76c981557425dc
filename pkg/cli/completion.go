package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// Each script hands the words before the cursor, and the one under it, to `skerry complete`.
// Where that offers nothing, the shell completes file names.
const (
	bashCompletion = `_skerry() {
  mapfile -t COMPREPLY < <("${COMP_WORDS[0]}" complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _skerry skerry
`
	zshCompletion = `#compdef skerry
_skerry() {
  local -a offers
  offers=(${(f)"$("${words[1]}" complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#offers )); then compadd -a offers; else _files; fi
}
if [[ $funcstack[1] == _skerry ]]; then _skerry "$@"; else compdef _skerry skerry; fi
`
	fishCompletion = `function __skerry_offers
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l offers ($words[1] complete $words[2..] "$current" 2>/dev/null)
    if set -q offers[1]
        printf '%s\n' $offers
    else
        __fish_complete_path "$current"
    end
end
complete -c skerry -f -a '(__skerry_offers)'
`
)

func completionCommand() *cli.Command {
	command := &cli.Command{Name: "completion", Usage: "Print a shell's completion script"}
	for _, shell := range [][2]string{{"bash", bashCompletion}, {"zsh", zshCompletion}, {"fish", fishCompletion}} {
		command.Subcommands = append(command.Subcommands, &cli.Command{
			Name: shell[0], Usage: "Print the script for " + shell[0],
			Action: func(*cli.Context) error {
				_, err := fmt.Print(shell[1])
				return err
			},
		})
	}
	return command
}

func completeCommand() *cli.Command {
	return &cli.Command{
		Name: "complete", Usage: "List what may complete the last word", Hidden: true, SkipFlagParsing: true,
		Action: func(c *cli.Context) error {
			words := c.Args().Slice()
			for _, offer := range complete(c.App.Commands, words[slices.Index(words, "--")+1:]) {
				fmt.Println(offer)
			}
			return nil
		},
	}
}

func complete(commands []*cli.Command, words []string) []string {
	if len(words) == 0 {
		words = []string{""}
	}
	current := words[len(words)-1]
	var flags []cli.Flag
	expectsValue := false
	for _, word := range words[:len(words)-1] {
		switch command := findCommand(commands, word); {
		case expectsValue:
			expectsValue = false
		case isFlag(word):
			name, _, hasValue := splitFlag(word)
			expectsValue = !hasValue && takesValue(&cli.Command{Flags: flags}, commands, name)
		case command != nil:
			commands, flags = command.Subcommands, command.Flags
		}
	}
	if expectsValue {
		return nil
	}
	offers := commandNames(commands)
	if strings.HasPrefix(current, "-") {
		offers = []string{"--help"}
		for _, f := range flags {
			if f.(cli.VisibleFlag).IsVisible() {
				offers = append(offers, "--"+f.Names()[0])
			}
		}
	}
	return slices.DeleteFunc(offers, func(offer string) bool { return !strings.HasPrefix(offer, current) })
}
