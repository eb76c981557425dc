package join

import (
	"crypto/x509"
	"net/http"
	"strconv"
	"time"

	"skerry/pkg/pki"
	"skerry/pkg/token"
)

// forServers admits a server's certificate or the server password, and nothing else.
func (h *Handler) forServers(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if pki.VerifyServer(r.TLS.PeerCertificates, h.peerCA, x509.ExtKeyUsageClientAuth, time.Now()) == nil {
			next(w, r)
			return
		}
		if !hasCredentials(r) {
			unauthorized(w, "this route needs the server token")
			return
		}
		user, password, _ := r.BasicAuth()
		isServer := token.Role(user) == token.Server && token.SamePassword(password, h.secrets.Password)
		// An expiring token that cannot be looked up gets nothing here either way.
		isToken, _ := h.isAnyToken(r)
		knownToAPI := h.cluster.KnownToAPI(r)
		known, limited := h.failures.attempt(r.RemoteAddr, time.Now(), func() bool { return isServer || isToken || knownToAPI })
		switch {
		case limited:
			tooManyFailures(w)
		case isServer:
			next(w, r)
		case known:
			fail(w, http.StatusForbidden, "this route is for servers, and that credential is not the server token")
		default:
			unauthorized(w, "wrong credentials")
		}
	}
}

func hasCredentials(r *http.Request) bool {
	return r.Header.Get("Authorization") != "" || len(r.TLS.PeerCertificates) > 0
}

func unauthorized(w http.ResponseWriter, message string) {
	w.Header().Set("WWW-Authenticate", `Basic realm="skerry"`)
	fail(w, http.StatusUnauthorized, message)
}

func tooManyFailures(w http.ResponseWriter) {
	w.Header().Set("Retry-After", strconv.Itoa(int(failureEvery.Seconds())))
	fail(w, http.StatusTooManyRequests, "too many failed logins have come from this address")
}
