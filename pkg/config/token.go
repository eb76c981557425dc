package config

import (
	"fmt"

	"skerry/pkg/textfile"
	"skerry/pkg/token"
)

type tokenParser func(string) (token.Token, error)

// token reads a token from its setting or from the file that its twin names, whichever ranks higher.
func (r *reader) token(name string, parse tokenParser) token.Token {
	direct, file := r.values.one(name).Source.Origin, r.values.one(name+"-file").Source.Origin
	switch {
	case direct > file:
		return one(r, name, parse)
	case direct == file && direct != FromDefault:
		r.failf("%s and %s are both set; keep one", r.name(name), r.name(name+"-file"))
	}
	return one(r, name+"-file", func(s string) (token.Token, error) {
		path, err := parsePath(s)
		if err != nil {
			return token.Token{}, err
		}
		return readToken(path, parse)
	})
}

// ReadToken reads a token for the role from a file.
func ReadToken(path string, role token.Role) (token.Token, error) {
	return readToken(path, tokenFor(role))
}

func readToken(path string, parse tokenParser) (token.Token, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return token.Token{}, fmt.Errorf("reading the token: %w", err)
	}
	t, err := parse(string(text))
	if err != nil {
		return token.Token{}, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// tokenFor refuses a token that says that it is for another role.
func tokenFor(role token.Role) tokenParser {
	return func(s string) (token.Token, error) {
		t, err := token.Parse(s)
		switch {
		case err != nil:
			return token.Token{}, err
		case t.Role == token.Unstated || t.Role == role:
			return t, nil
		case t.Role == token.Bootstrap:
			return token.Token{}, fmt.Errorf("the token has the form of an expiring bootstrap token, which cannot be a cluster's %s token; use another", role)
		case role == token.Server:
			return token.Token{}, fmt.Errorf("this is an agent token; a %s needs the one in server/token in a server's data directory", role)
		default:
			return token.Token{}, fmt.Errorf("this is a %s token; the agent token is in server/agent-token in a server's data directory", t.Role)
		}
	}
}
