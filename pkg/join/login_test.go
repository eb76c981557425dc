package join

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"skerry/pkg/bootstrap"
	"skerry/pkg/pki"
	"skerry/pkg/token"
	"skerry/tests/fixture"
)

const password = "the password of this cluster"

func newSecrets(t *testing.T) bootstrap.Secrets {
	t.Helper()
	secrets := fixture.Secrets(t)
	secrets.Password = password
	return secrets
}

func issue(secrets bootstrap.Secrets, leaf pki.Leaf, now time.Time) tls.Certificate {
	return fixture.Must(fixture.Must(fixture.Must(secrets.Bundle.Roots.Parse())[leaf.Issuer].Issue(leaf, now)).TLS())
}

func servingCert(secrets bootstrap.Secrets) tls.Certificate {
	return issue(secrets, pki.ServerLeaves("a", "10.0.0.1", nil)[0], time.Now())
}

// serve runs a TLS server, and returns its URL and all that it has been sent.
func serve(t *testing.T, cert tls.Certificate, handler http.Handler) (string, func() string) {
	t.Helper()
	var mu sync.Mutex
	var heard bytes.Buffer
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		heard.Write(fixture.Must(httputil.DumpRequest(r, true)))
		mu.Unlock()
		handler.ServeHTTP(w, r)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{cert}, ClientAuth: tls.RequestClientCert, MinVersion: tls.VersionTLS12}
	server.Config.ConnContext, server.Config.ErrorLog = (&Handler{}).ConnContext, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, func() string {
		mu.Lock()
		defer mu.Unlock()
		return heard.String()
	}
}

type noCluster struct{ Cluster }

func (noCluster) KnownToAPI(*http.Request) bool { return false }

func serveRoutes(t *testing.T, secrets bootstrap.Secrets) string {
	t.Helper()
	url, _ := serve(t, servingCert(secrets), fixture.Must(NewHandler(noCluster{}, nil, secrets)))
	return url
}

func fetch(t *testing.T, url string, tok token.Token, now func() time.Time) error {
	t.Helper()
	client, err := Login(t.Context(), url, tok, now)
	if err == nil {
		_, err = client.Secrets(t.Context())
	}
	return err
}

func TestImpostorIsNeverSentTheToken(t *testing.T) {
	secrets, theirs := newSecrets(t), newSecrets(t)
	short, genuine := fixture.Must(token.Parse(password)), serveRoutes(t, secrets)
	if err := fetch(t, genuine, short, time.Now); err != nil {
		t.Fatalf("the genuine server: %v", err)
	}

	// pretend answers a login as if it had succeeded.
	pretend := func(iterations int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			var in loginMessage
			_ = json.NewDecoder(r.Body).Decode(&in)
			_, nonce, _ := strings.Cut(in.SCRAM, ",r=")
			out := loginMessage{SCRAM: fmt.Sprintf("r=%sx,s=c2FsdA==,i=%d", nonce, iterations)}
			if strings.HasPrefix(in.SCRAM, "c=") {
				out = loginMessage{SCRAM: "v=" + base64.StdEncoding.EncodeToString(make([]byte, 32)), CACerts: string(theirs.Bundle.CACerts())}
			}
			reply(w, out, nil)
		}
	}
	relay := httputil.NewSingleHostReverseProxy(fixture.Must(url.Parse(genuine)))
	relay.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} // it plays the impostor
	theirs.Password = "another password"
	kubelet := issue(secrets, pki.Leaf{
		Issuer: pki.ServerCA, Organization: []string{"system:nodes"}, Hosts: []string{"127.0.0.1", "kubernetes"}, Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, time.Now())

	for name, c := range map[string]struct {
		handler  http.Handler
		cert     tls.Certificate
		token    token.Token
		noProofs bool
	}{
		"another cluster":                       {handler: fixture.Must(NewHandler(noCluster{}, nil, theirs)), token: short},
		"a false proof":                         {handler: pretend(scramIterations), token: short},
		"cheap guesses":                         {handler: pretend(4096), token: short, noProofs: true},
		"endless work":                          {handler: pretend(1 << 30), token: short, noProofs: true},
		"a relay to the genuine server":         {handler: relay, token: short},
		"a web server":                          {handler: text([]byte("<html>")), token: short},
		"a copy of the authority's certificate": {handler: relay, token: secrets.Token()},
		"a node of the same cluster":            {handler: relay, cert: kubelet, token: secrets.Token()},
	} {
		if c.cert.PrivateKey == nil {
			c.cert = servingCert(theirs)
		}
		url, heard := serve(t, c.cert, c.handler)
		if err := fetch(t, url, c.token, time.Now); !IsRefusal(err) {
			t.Errorf("%s: got %v", name, err)
		}
		if got := heard(); got == "" || strings.Contains(got, password) || strings.Contains(got, "Authorization") || c.noProofs && strings.Contains(got, ",p=") {
			t.Errorf("%s was sent:\n%s", name, got)
		}
	}
}

func TestClockMinutesBehindWorksAndHoursBehindIsNamed(t *testing.T) {
	secrets := newSecrets(t)
	url := serveRoutes(t, secrets)
	for _, skew := range []time.Duration{-50 * time.Minute, 50 * time.Minute, -3 * time.Hour, 3 * time.Hour} {
		now := func() time.Time { return time.Now().Add(skew) }
		for _, tok := range []token.Token{secrets.Token(), fixture.Must(token.Parse(password))} {
			err := fetch(t, url, tok, now)
			if works := skew.Abs() < time.Hour; works && err != nil || !works && (!IsRefusal(err) || !strings.Contains(err.Error(), "this host's clock")) {
				t.Errorf("a skew of %s: %v", skew, err)
			}
		}
		if skew.Abs() < time.Hour {
			// The cluster must also accept what the joiner issues itself by its own clock.
			ca := fixture.Must(pki.ParseCerts(secrets.Bundle.CACerts()))[0]
			if _, err := NewPeerClient(ca, issue(secrets, pki.PeerLeaf("b"), now())).At(url).Secrets(t.Context()); err != nil {
				t.Errorf("a certificate issued with a skew of %s: %v", skew, err)
			}
		}
	}
}

func TestOnlyAPeerCertificateStandsInForTheToken(t *testing.T) {
	secrets := newSecrets(t)
	url, ca := serveRoutes(t, secrets), fixture.Must(pki.ParseCerts(secrets.Bundle.CACerts()))[0]
	forged := pki.PeerLeaf("b")
	forged.Issuer = pki.ClientCA
	for name, cert := range map[string]tls.Certificate{
		"the client authority's": issue(secrets, forged, time.Now()),
		"another cluster's":      issue(newSecrets(t), pki.PeerLeaf("b"), time.Now()),
	} {
		if _, err := NewPeerClient(ca, cert).At(url).Secrets(t.Context()); !IsRefusal(err) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestFailedLoginsAreLimitedByAddress(t *testing.T) {
	l, now := newLimiter(), time.Now()
	right, wrong := func() bool { return true }, func() bool { return false }
	for i := range failureBurst {
		l.attempt("192.0.2.1:1", now, right)
		if _, limited := l.attempt(fmt.Sprint("192.0.2.1:", i), now, wrong); limited {
			t.Fatalf("limited after %d failures", i)
		}
	}
	if ok, limited := l.attempt("192.0.2.1:99", now, right); ok || !limited {
		t.Error("the limit lets a guesser learn that a guess was right")
	}
	if ok, _ := l.attempt("192.0.2.2:1", now, right); !ok {
		t.Error("another address is limited too")
	}
	if ok, _ := l.attempt("192.0.2.1:1", now.Add(failureEvery+time.Millisecond), right); !ok {
		t.Error("the limit does not lift")
	}
}
