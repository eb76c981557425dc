// Package skerry holds install.sh, which lies here for users to find, and which every server serves.
package skerry

import (
	_ "embed" // for the script
	"strings"
)

//go:embed install.sh
var script string

// InstallScript returns the script as a server serves it: it downloads from a server that has the
// key with this pin. A pin holds no character that a shell reads in quotes.
func InstallScript(pin string) string {
	return strings.Replace(script, "\n\tpin=''\n", "\n\tpin='"+pin+"'\n", 1)
}
