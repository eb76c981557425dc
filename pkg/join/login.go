package join

import (
	"context"
	"crypto/tls"
	"net/http"
	"time"

	"skerry/pkg/pki"
	"skerry/pkg/token"
)

// identity is a server's authority, once the token has vouched for it.
type identity struct {
	caPEM []byte
	date  time.Time
}

// Login makes sure that the server at url is the token's, and only then returns a client that will
// send it the password. now is this host's clock.
func Login(ctx context.Context, url string, t token.Token, now func() time.Time) (Client, error) {
	return loginAs(ctx, url, string(token.Server), t, now)
}

func loginAs(ctx context.Context, url, user string, t token.Token, now func() time.Time) (Client, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var id identity
	var err error
	if t.IsFull() {
		id, err = fetchPinned(ctx, url, t)
	} else {
		id, err = proveMutually(ctx, url, user, t.Password)
	}
	if err != nil {
		return Client{}, err
	}
	if ours := now(); !id.date.IsZero() && ours.Sub(id.date).Abs() > MaxClockSkew {
		return Client{}, Refuse("this host's clock says %s and the server at %s says %s; set the clocks, best with NTP, to within an hour of each other",
			ours.UTC().Format(time.RFC3339), url, id.date.UTC().Format(time.RFC3339))
	}
	chain, err := pki.ParseCerts(id.caPEM)
	if err != nil {
		return Client{}, notSkerry(url)
	}
	return Client{url: url, http: newHTTPClient(verifying(chain[0], nil, now)), user: user, password: t.Password}, nil
}

// fetchPinned gets the authority over a connection that it does not trust, and checks its hash.
func fetchPinned(ctx context.Context, url string, t token.Token) (identity, error) {
	anyone := Client{url: url, http: newHTTPClient(&tls.Config{InsecureSkipVerify: true})} // the hash verifies the reply
	response, err := anyone.send(ctx, http.MethodGet, pathCACerts, nil)
	if err != nil {
		return identity{}, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		return identity{}, notSkerry(url)
	}
	caPEM, err := readBody(url, response)
	if err != nil {
		return identity{}, err
	}
	if _, err := pki.ParseCerts(caPEM); err != nil {
		return identity{}, notSkerry(url)
	}
	if !t.Fits(caPEM) {
		return identity{}, Refuse("the token belongs to another cluster than the server at %s, so it was not sent; check --server, or copy the token from that server's data directory", url)
	}
	date, _ := http.ParseTime(response.Header.Get("Date"))
	return identity{caPEM: caPEM, date: date}, nil
}
