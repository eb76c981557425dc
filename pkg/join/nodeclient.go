package join

import (
	"context"
	"errors"
	"net/http"
	"time"

	"skerry/pkg/pki"
	"skerry/pkg/token"
)

// NewNodeClient returns a client that proves itself with a node's certificate. Aim it with At.
func NewNodeClient(id pki.NodeIdentity) Client { return NewPeerClient(id.ServerCA, id.Client) }

// LoginAsNode is Login for any of the cluster's tokens.
func LoginAsNode(ctx context.Context, url string, t token.Token, now func() time.Time) (Client, error) {
	user := string(token.Agent)
	if id, ok := token.BootstrapID(t.Password); ok {
		user = bootstrapUser + id
	}
	client, err := loginAs(ctx, url, user, t, now)
	if isWrongPassword(err) && t.Role == token.Unstated {
		// A short token does not say which of the two it is.
		client, err = loginAs(ctx, url, string(token.Server), t, now)
	}
	return client, explainToNode(url, err)
}

func isWrongPassword(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.wrongPassword
}

func explainToNode(url string, err error) error {
	if isWrongPassword(err) {
		return Refuse("the server at %s says that the token is wrong, has expired or was deleted; run `skerry token create` there, or copy its server/agent-token", url)
	}
	return err
}

// View asks what a node needs to know about its cluster.
func (c Client) View(ctx context.Context) (View, error) {
	view, err := ask[View](ctx, c, http.MethodGet, pathNodeView, nil)
	return view, explainToNode(c.url, err)
}

// Enrol asks for a node's certificates. It may be repeated.
func (c Client) Enrol(ctx context.Context, a Applicant) (Enrolment, error) {
	enrolment, err := ask[Enrolment](ctx, c, http.MethodPost, pathNodeEnrol, a)
	return enrolment, explainToNode(c.url, err)
}

// Probe returns a function that asks a server whether it can serve the API, and the function that
// closes its connections. It keeps them open, since it is called often.
func (c Client) Probe() (ready func(ctx context.Context, url string) error, closeIdle func()) {
	transport := c.http.Transport.(*http.Transport).Clone()
	transport.DisableKeepAlives, transport.IdleConnTimeout = false, time.Minute
	// With credentials, /readyz would be Kubernetes' own.
	transport.TLSClientConfig.GetClientCertificate = nil
	anyone := Client{http: &http.Client{Transport: transport, CheckRedirect: c.http.CheckRedirect}}
	return func(ctx context.Context, url string) error {
		response, err := anyone.At(url).send(ctx, http.MethodGet, pathReady, nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = readBody(url, response)
		return err
	}, transport.CloseIdleConnections
}
