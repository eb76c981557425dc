// Package token parses, formats and compares the tokens that admit a machine to a cluster.
package token

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Role is what a token admits. The values are the user names of HTTP Basic authentication.
type Role string

// The roles.
const (
	// Unstated is the role of a short token, which is only a password.
	Unstated Role = ""
	Server   Role = "server"
	Agent    Role = "node"
	// Bootstrap is an expiring Kubernetes bootstrap token.
	Bootstrap Role = "bootstrap"
)

const (
	fullPrefix = "K10"
	maxLength  = 1024
	// Generated passwords have a known start and length, so that one that lost its end in a
	// copy is told from a wrong one.
	generatedPrefix = "sk1x"
	generatedBytes  = 16
	strongLength    = 16
)

var (
	fullForm      = regexp.MustCompile(`^K10([0-9a-fA-F]{64})::(.*)$`)
	partOfFull    = regexp.MustCompile(`^K10([0-9a-fA-F]{8}|[0-9a-fA-F]*(:|$))|::(server|node):`)
	bootstrapForm = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	generatedForm = regexp.MustCompile(`^` + generatedPrefix + `[0-9a-f]{32}$`)
	generatedCut  = regexp.MustCompile(`^` + generatedPrefix + `[0-9a-f]{0,31}$`)
)

// ErrCutOff reports the remains of a full or generated token.
var ErrCutOff = errors.New("the token is cut off or damaged; copy the whole line from server/token in a server's data directory")

// Token is a parsed token. The zero value means that none was given.
type Token struct {
	// CAHash is the hex SHA-256 of the server authority's PEM. It is empty in a short token.
	CAHash   string
	Role     Role
	Password string
	given    string
}

// Parse reads a token as a user gave it. Its errors never quote the token.
func Parse(s string) (Token, error) {
	s = strings.TrimSpace(s)
	switch {
	case s == "":
		return Token{}, errors.New("the token is empty")
	case len(s) > maxLength+len(fullPrefix)+2*sha256.Size+len("::server:"):
		return Token{}, errTooLong
	case !utf8.ValidString(s) || strings.ContainsFunc(s, invisible):
		return Token{}, errors.New("the token holds a line break or another invisible character; give it as one line of plain text")
	}
	t := Token{Password: s, given: s}
	if m := fullForm.FindStringSubmatch(s); m != nil {
		t.CAHash, t.Password = strings.ToLower(m[1]), m[2]
		if user, password, _ := strings.Cut(m[2], ":"); Role(user) == Server || Role(user) == Agent {
			t.Role, t.Password = Role(user), password
		} else if !bootstrapForm.MatchString(m[2]) {
			return Token{}, ErrCutOff
		}
	} else if partOfFull.MatchString(s) {
		return Token{}, ErrCutOff
	}
	switch {
	case t.Password == "" || generatedCut.MatchString(t.Password):
		return Token{}, ErrCutOff
	case len(t.Password) > maxLength:
		return Token{}, errTooLong
	case t.Role == Unstated && bootstrapForm.MatchString(t.Password):
		t.Role = Bootstrap
	}
	return t, nil
}

var errTooLong = errors.New("the token's password is longer than the limit of 1024 bytes")

func invisible(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Full returns the token that pins the authority with this PEM.
func Full(caPEM []byte, role Role, password string) Token {
	t := Token{CAHash: HashCA(caPEM), Role: role, Password: password}
	t.given = fullPrefix + t.CAHash + "::" + string(role) + ":" + password
	if role == Bootstrap {
		t.given = fullPrefix + t.CAHash + "::" + password
	}
	return t
}

// HashCA returns the hash by which a full token names an authority.
func HashCA(caPEM []byte) string {
	sum := sha256.Sum256(caPEM)
	return hex.EncodeToString(sum[:])
}

// NewPassword returns a random password.
func NewPassword() string {
	b := make([]byte, generatedBytes)
	_, _ = rand.Read(b) // never fails
	return generatedPrefix + hex.EncodeToString(b)
}

// IsGenerated reports whether the password has the form that NewPassword gives.
func IsGenerated(password string) bool { return generatedForm.MatchString(password) }

// SamePassword compares two passwords in constant time.
func SamePassword(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// IsZero reports whether no token was given.
func (t Token) IsZero() bool { return t.given == "" }

// IsFull reports whether the token names a cluster.
func (t Token) IsFull() bool { return t.CAHash != "" }

// IsWeak reports whether the password is short enough to be guessed offline.
func (t Token) IsWeak() bool { return !t.IsZero() && len(t.Password) < strongLength }

// Fits reports whether the token may belong to the cluster with this server authority.
func (t Token) Fits(caPEM []byte) bool { return !t.IsFull() || t.CAHash == HashCA(caPEM) }

// Digest is the first 12 hex digits of the SHA-256 of the token as it was given.
func (t Token) Digest() string {
	sum := sha256.Sum256([]byte(t.given))
	return hex.EncodeToString(sum[:6])
}

// Reveal returns the token as it was given.
func (t Token) Reveal() string { return t.given }

// String hides the token, so that formatting one by mistake leaks nothing.
func (t Token) String() string { return "(token)" }

// GoString hides the token from %#v.
func (t Token) GoString() string { return t.String() }
