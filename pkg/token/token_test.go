package token

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"skerry/tests/seeded"
)

var hash = strings.Repeat("0123456789abcdef", 4)

func TestParseKnowsEachForm(t *testing.T) {
	for text, want := range map[string]Token{
		"secret":                                   {Password: "secret"},
		" two words\r\n":                           {Password: "two words"},
		"K10-is-my-dog":                            {Password: "K10-is-my-dog"},
		"abcdef.0123456789abcdef":                  {Role: Bootstrap, Password: "abcdef.0123456789abcdef"},
		"K10" + hash + "::server:a:b::c":           {CAHash: hash, Role: Server, Password: "a:b::c"},
		"K10" + strings.ToUpper(hash) + "::node:p": {CAHash: hash, Role: Agent, Password: "p"},
		"K10" + hash + "::abcdef.0123456789abcdef": {CAHash: hash, Role: Bootstrap, Password: "abcdef.0123456789abcdef"},
	} {
		want.given = strings.TrimSpace(text)
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("Parse(%q) = %q %q %q, %v", text, got.CAHash, got.Role, got.Password, err)
		}
	}
}

func TestParseRefusesWhatCannotBeAToken(t *testing.T) {
	for _, text := range []string{"", " \n", "two\nlines", "zero\u200bwidth", "\xff", strings.Repeat("x", 1025), "K10" + hash + "::admin:p"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) succeeded", text)
		}
	}
}

func TestDigestIsOfTheTokenAsGiven(t *testing.T) {
	// printf secret | sha256sum
	if got, _ := Parse(" secret\n"); got.Digest() != "2bb80d537b1d" {
		t.Errorf("got %s", got.Digest())
	}
}

func TestEveryCutOfAGeneratedTokenIsSeenAsCut(t *testing.T) {
	whole := Full([]byte("ca"), Server, NewPassword()).Reveal()
	passwordAt := strings.LastIndex(whole, ":") + 1
	for n := len(fullPrefix); n < len(whole); n++ {
		// One to three letters of the password are as likely a user's own.
		if _, err := Parse(whole[:n]); !errors.Is(err, ErrCutOff) && (n <= passwordAt || n >= passwordAt+len(generatedPrefix)) {
			t.Errorf("the first %d characters: %v", n, err)
		}
	}
}

func TestAnyShortTokenSurvivesItsFullForm(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		short, err := Parse(rapid.StringMatching(`[ -~äß日]{1,60}`).Draw(t, "password"))
		if err != nil {
			t.Skip()
		}
		ca := rapid.SliceOf(rapid.Byte()).Draw(t, "ca")
		full, err := Parse(Full(ca, Server, short.Password).Reveal() + "\n")
		if err != nil || full.Password != short.Password || full.Role != Server || !full.Fits(ca) || full.Fits(append(ca, 0)) {
			t.Fatalf("got %q, %v", full.Reveal(), err)
		}
	})
}

func TestFormattingHidesTheToken(t *testing.T) {
	tok, _ := Parse("hunter2")
	if text := fmt.Sprintf("%v %+v %#v %s", tok, struct{ T Token }{tok}, tok, &tok); strings.Contains(text, "hunter2") {
		t.Error(text)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"secret", "K10" + hash + "::server:p", "K10" + hash + "::abcdef.0123456789abcdef", "K10abc::"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tok, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(tok.Reveal()); err != nil || again != tok || tok.Password == "" || strings.ContainsAny(tok.Reveal(), "\r\n\x00") {
			t.Fatalf("%q does not read back: %v", text, err)
		}
	})
}
