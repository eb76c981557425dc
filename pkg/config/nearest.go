package config

import (
	"strings"

	"github.com/xrash/smetrics"
)

// Nearest returns the name that is the fewest edits away from the mistyped one.
func Nearest(typed string, names []string) string {
	typed = strings.ToLower(strings.ReplaceAll(typed[:min(len(typed), 64)], "_", "-"))
	best, least := "", 0
	for _, name := range names {
		if d := smetrics.WagnerFischer(typed, name, 1, 1, 1); best == "" || d < least {
			best, least = name, d
		}
	}
	return best
}
