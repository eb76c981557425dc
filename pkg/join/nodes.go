package join

import (
	"context"
	"crypto/x509"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"skerry/pkg/config"
	"skerry/pkg/pki"
	"skerry/pkg/token"
	"skerry/pkg/version"
)

// View is all that a node is told about its cluster. None of it is secret.
type View struct {
	ClusterID string `json:"clusterID"`
	// CAHash is as in a full token.
	CAHash   string             `json:"caHash"`
	Settings config.ClusterWide `json:"settings"`
	Disabled config.Disabled    `json:"disabled"`
	// Servers are the URLs of all servers.
	Servers []string `json:"servers"`
}

// Applicant is a machine that asks for a node's certificates.
type Applicant struct {
	Name string     `json:"name"`
	IP   netip.Addr `json:"ip"`
	// Request is a certificate signing request in PEM. Only its key counts.
	Request  string      `json:"request"`
	Versions version.Set `json:"versions"`
}

// Enrolment is the cluster's answer to an applicant.
type Enrolment struct {
	View
	Certificates pki.NodeCerts `json:"certificates"`
}

// Caller is whose certificate came with a request. Both names are empty when a token did.
type Caller struct{ Server, Node string }

// Nodes is what answers the routes for nodes.
type Nodes interface {
	View(context.Context) (View, error)
	Enrol(context.Context, Caller, Applicant) (Enrolment, error)
	// BootstrapPassword returns the password of the expiring token with this ID, or nothing if there
	// is none that is still valid.
	BootstrapPassword(ctx context.Context, id string) (string, error)
}

func (h *Handler) view(w http.ResponseWriter, r *http.Request, _ Caller) {
	ctx, cancel := context.WithTimeout(r.Context(), surveyTimeout)
	defer cancel()
	view, err := h.nodes.View(ctx)
	reply(w, view, err)
}

func (h *Handler) enrol(w http.ResponseWriter, r *http.Request, caller Caller) {
	call(func(ctx context.Context, a Applicant) (Enrolment, error) { return h.nodes.Enrol(ctx, caller, a) })(w, r)
}

// forNodes admits a node's or a server's certificate, and any of the cluster's tokens.
func (h *Handler) forNodes(next func(http.ResponseWriter, *http.Request, Caller)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		chain := r.TLS.PeerCertificates
		if pki.VerifyServer(chain, h.peerCA, x509.ExtKeyUsageClientAuth, time.Now()) == nil {
			next(w, r, Caller{Server: chain[0].Subject.CommonName})
			return
		}
		if name, ok := pki.VerifyNode(chain, h.clientCA, time.Now()); ok {
			next(w, r, Caller{Node: name})
			return
		}
		if !hasCredentials(r) {
			unauthorized(w, "this route needs a token or a node's certificate")
			return
		}
		isToken, err := h.isAnyToken(r)
		if err != nil {
			reply(w, struct{}{}, err)
			return
		}
		knownToAPI := !isToken && h.cluster.KnownToAPI(r)
		switch known, limited := h.failures.attempt(r.RemoteAddr, time.Now(), func() bool { return isToken || knownToAPI }); {
		case limited:
			tooManyFailures(w)
		case isToken:
			next(w, r, Caller{})
		case known:
			fail(w, http.StatusForbidden, "this route is for nodes, and that credential is none of the cluster's tokens")
		default:
			unauthorized(w, "wrong credentials")
		}
	}
}

// isAnyToken reports whether the request has the password of the server token, the agent token or
// an expiring one.
func (h *Handler) isAnyToken(r *http.Request) (bool, error) {
	_, password, isBasic := r.BasicAuth()
	if !isBasic {
		password = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		// install.sh sends the token as the user gave it.
		if t, err := token.Parse(password); err == nil {
			password = t.Password
		}
	}
	if token.SamePassword(password, h.secrets.Password) || token.SamePassword(password, h.secrets.Bundle.AgentPassword) {
		return true, nil
	}
	id, ok := token.BootstrapID(password)
	if !ok {
		return false, nil
	}
	stored, err := h.bootstrapPassword(r, id)
	return stored != "" && token.SamePassword(password, stored), err
}

// bootstrapPassword spares the datastore the questions of an address that has failed too often.
func (h *Handler) bootstrapPassword(r *http.Request, id string) (string, error) {
	if h.failures.isLimited(r.RemoteAddr, time.Now()) {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), surveyTimeout)
	defer cancel()
	return h.nodes.BootstrapPassword(ctx, id)
}
