// Package seeded runs property tests that give the same result every time.
package seeded

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Check is rapid.Check with a fixed seed. -rapid.seed and -rapid.checks explore further.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	for name, values := range map[string][2]string{"rapid.seed": {"0", "20261225"}, "rapid.nofailfile": {"false", "true"}} {
		if f := flag.Lookup(name); f.Value.String() == values[0] {
			if err := f.Value.Set(values[1]); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, property)
}
