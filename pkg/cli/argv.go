package cli

import (
	"os"
	"strings"
	"unsafe"

	"skerry/pkg/config"
)

// TakeArgs returns a copy of the command line, and blanks the tokens in the original, which every
// user of the host can read in the process list.
func TakeArgs() []string {
	argv := make([]string, len(os.Args))
	for i, arg := range os.Args {
		argv[i] = strings.Clone(arg)
	}
	for i, arg := range argv {
		if !isFlag(arg) {
			continue
		}
		name, value, hasValue := splitFlag(arg)
		switch {
		case !isSecretFlag(name):
		case hasValue:
			blank(os.Args[i][len(arg)-len(value):])
		case i+1 < len(argv):
			blank(os.Args[i+1])
		}
	}
	return argv
}

func isSecretFlag(name string) bool {
	for _, s := range config.Known() {
		if s.Secret && (name == s.Name || s.Short != "" && name == s.Short) {
			return true
		}
	}
	return false
}

// blank relies on the strings of os.Args being the kernel's own argument memory.
func blank(arg string) {
	memory := unsafe.Slice(unsafe.StringData(arg), len(arg))
	for i := range memory {
		memory[i] = '*'
	}
}
