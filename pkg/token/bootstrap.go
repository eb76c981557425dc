package token

import (
	"strings"

	bootstraputil "k8s.io/cluster-bootstrap/token/util"
)

// NewBootstrap returns the password of a new expiring token.
func NewBootstrap() (string, error) { return bootstraputil.GenerateBootstrapToken() }

// BootstrapID returns the public half of an expiring token's password, if it is one.
func BootstrapID(password string) (id string, ok bool) {
	if !bootstrapForm.MatchString(password) {
		return "", false
	}
	id, _, _ = strings.Cut(password, ".")
	return id, true
}

// ParseBootstrapID takes an expiring token in any of its forms, or its ID alone.
func ParseBootstrapID(s string) (id string, ok bool) {
	if bootstraputil.IsValidBootstrapTokenID(s) {
		return s, true
	}
	t, _ := Parse(s) // what does not parse has no password
	return BootstrapID(t.Password)
}
