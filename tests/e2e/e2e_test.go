// Package e2e tests bin/skerry as its users meet it.
package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"skerry/tests/fixture"
	"skerry/tests/testbed"
)

const shortToken = "a password of the user's own $choosing"

var ok = fixture.OK

// says requires each of the parts in a message.
func says(t *testing.T, message string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(message, part) {
			t.Errorf("expected %q in:\n%s", part, message)
		}
	}
}

func same[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func stampFor(token string) string {
	sum := sha256.Sum256([]byte(token))
	return fmt.Sprintf("server/db/joined-%x", sum[:6])
}

// call sends a request from the host to its own API port, trusting the cluster's authority.
func call(t *testing.T, h *testbed.Host, method, path string, body io.Reader, prepare ...func(*http.Request)) (int, string) {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(h.Read("server/tls/server-ca.crt"))
	client := http.Client{Timeout: testbed.Patience, Transport: &http.Transport{
		DialContext: h.Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
	}}
	request, err := http.NewRequestWithContext(t.Context(), method, h.URL()+path, body)
	ok(t, err)
	for _, p := range prepare {
		p(request)
	}
	response, err := client.Do(request)
	ok(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	ok(t, err)
	return response.StatusCode, string(text)
}

func awaitReadyz(t *testing.T, h *testbed.Host, want int) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint("/readyz answers ", want), func() error {
		if code, _ := call(t, h, "GET", "/readyz", nil); code != want {
			return fmt.Errorf("it answers %d", code)
		}
		return nil
	})
}

func passwordOf(fullToken string) string {
	return strings.SplitN(strings.TrimSpace(fullToken), ":", 4)[3]
}
