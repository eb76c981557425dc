package join

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/xdg-go/scram"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
	"skerry/pkg/pki"
	"skerry/pkg/status"
	"skerry/pkg/token"
)

// Cluster is the server behind the routes.
type Cluster interface {
	// Check says whether the candidate could join, and changes nothing.
	Check(context.Context, Candidate) (Welcome, error)
	// Add admits the candidate as a learner.
	Add(context.Context, Candidate) (Welcome, error)
	Promote(context.Context, etcd.ID) error
	// Withdraw removes a learner, and never a voter.
	Withdraw(context.Context, etcd.ID) error
	Remove(ctx context.Context, name string) error

	Self(context.Context) status.Self
	Status(context.Context) status.Report
	// Ready reports whether a load balancer should send requests here.
	Ready(context.Context) bool
	// Snapshot calls begin with the length, and then writes a snapshot.
	Snapshot(ctx context.Context, w io.Writer, begin func(size int64)) error
	// KnownToAPI reports whether Kubernetes accepts the request's credentials.
	KnownToAPI(*http.Request) bool
}

// Handler serves skerry's routes.
type Handler struct {
	mux              *http.ServeMux
	cluster          Cluster
	nodes            Nodes
	secrets          bootstrap.Secrets
	peerCA, clientCA *x509.Certificate
	// credentials are those of the two tokens that last, by user.
	credentials map[token.Role]func() (scram.StoredCredentials, error)
	failures    *limiter
}

// NewHandler returns the routes of a server.
func NewHandler(c Cluster, nodes Nodes, secrets bootstrap.Secrets) (*Handler, error) {
	authorities, err := secrets.Bundle.Roots.Parse()
	if err != nil {
		return nil, err
	}
	h := &Handler{
		mux: http.NewServeMux(), cluster: c, nodes: nodes, secrets: secrets, failures: newLimiter(), credentials: lastingCredentials(secrets),
		peerCA: authorities[pki.EtcdPeerCA].Certificate(), clientCA: authorities[pki.ClientCA].Certificate(),
	}
	h.mux.HandleFunc("GET "+pathCACerts, text(secrets.Bundle.CACerts()))
	h.mux.HandleFunc("GET "+pathPing, text([]byte("pong")))
	h.mux.HandleFunc("GET "+pathReady, h.ready)
	h.mux.HandleFunc("POST "+pathLogin, h.login)
	h.mux.HandleFunc("GET "+pathNodeView, h.forNodes(h.view))
	h.mux.HandleFunc("POST "+pathNodeEnrol, h.forNodes(h.enrol))
	for pattern, handle := range map[string]http.HandlerFunc{
		"GET " + pathBootstrap: h.bootstrap,
		"GET " + pathSnapshot:  h.snapshot,
		"GET " + pathSelf:      func(w http.ResponseWriter, r *http.Request) { reply(w, c.Self(r.Context()), nil) },
		"GET " + pathStatus:    func(w http.ResponseWriter, r *http.Request) { reply(w, c.Status(r.Context()), nil) },
		"POST " + pathCheck:    call(c.Check),
		"POST " + pathAdd:      call(c.Add),
		"POST " + pathPromote:  onMember(func(ctx context.Context, m memberRef) error { return c.Promote(ctx, m.ID) }),
		"POST " + pathWithdraw: onMember(func(ctx context.Context, m memberRef) error { return c.Withdraw(ctx, m.ID) }),
		"POST " + pathRemove:   onMember(func(ctx context.Context, m memberRef) error { return c.Remove(ctx, m.Name) }),
	} {
		h.mux.HandleFunc(pattern, h.forServers(handle))
	}
	return h, nil
}

// Owns reports whether the request is for these routes. A caller with credentials gets
// Kubernetes' own /readyz, with its detail.
func (*Handler) Owns(r *http.Request) bool {
	path := r.URL.Path
	return path == pathCACerts || path == pathPing || path == pathInstall || strings.HasPrefix(path, prefix) || path == pathReady && !hasCredentials(r)
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength > MaxBody {
		tooLarge(w)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, MaxBody)
	h.mux.ServeHTTP(w, r)
}

func (h *Handler) ready(w http.ResponseWriter, r *http.Request) {
	if !h.cluster.Ready(r.Context()) {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	text([]byte("ok"))(w, r)
}

func (h *Handler) bootstrap(w http.ResponseWriter, _ *http.Request) {
	data, err := datadir.Encode(h.secrets)
	w.Header().Set("Cache-Control", "no-store")
	reply(w, json.RawMessage(data), err)
}

func (h *Handler) snapshot(w http.ResponseWriter, r *http.Request) {
	begun := false
	err := h.cluster.Snapshot(r.Context(), impatientWriter{w}, func(size int64) {
		begun = true
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	})
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	// Once it has begun, the client sees a failure as a body that is shorter than announced.
	if err != nil && !begun {
		reply(w, struct{}{}, err)
	}
}

// impatientWriter gives up on a reader that has stalled, which would pin etcd's old pages for good.
type impatientWriter struct{ w http.ResponseWriter }

func (i impatientWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(i.w).SetWriteDeadline(time.Now().Add(time.Minute))
	return i.w.Write(p)
}

func text(body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = w.Write(body)
	}
}

// handlerTimeout is below the client's, so that the client hears why a call did not finish.
const handlerTimeout = 20 * time.Second

func call[In, Out any](do func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		if !decode(w, r, &in) {
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), handlerTimeout)
		defer cancel()
		out, err := do(ctx, in)
		reply(w, out, err)
	}
}

func onMember(do func(context.Context, memberRef) error) http.HandlerFunc {
	return call(func(ctx context.Context, m memberRef) (struct{}, error) { return struct{}{}, do(ctx, m) })
}

func decode[T any](w http.ResponseWriter, r *http.Request, into *T) bool {
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(handlerTimeout))
	body, err := io.ReadAll(r.Body)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		tooLarge(w)
		return false
	}
	if err != nil || json.Unmarshal(body, into) != nil {
		fail(w, http.StatusBadRequest, "the request's body is not the JSON that this route takes")
		return false
	}
	_ = controller.SetReadDeadline(time.Time{})
	return true
}

func tooLarge(w http.ResponseWriter) {
	fail(w, http.StatusRequestEntityTooLarge, "the request is larger than the limit of 1 MiB")
}

func reply[T any](w http.ResponseWriter, out T, err error) {
	switch {
	case err == nil:
		writeJSON(w, http.StatusOK, out)
	case errors.Is(err, etcd.ErrNoSuchMember):
		fail(w, http.StatusGone, err.Error())
	case IsRefusal(err):
		fail(w, http.StatusConflict, err.Error())
	default:
		fail(w, http.StatusServiceUnavailable, err.Error())
	}
}

func fail(w http.ResponseWriter, code int, message string) { writeJSON(w, code, failure{message}) }

func writeJSON[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // the caller has hung up
}
