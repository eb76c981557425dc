// Package front owns the server's one TLS port, and shares it between skerry's routes and the
// Kubernetes API. It is up before the API server and without quorum.
package front

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"skerry/pkg/pki"
)

// Routes is skerry's own part of the port.
type Routes interface {
	http.Handler
	// Owns reports whether the request is for skerry rather than for Kubernetes.
	Owns(*http.Request) bool
	// ConnContext gives each connection the state of its login.
	ConnContext(context.Context, net.Conn) context.Context
}

// Fence decides whether the controllers may act. The context that it returns ends with that right.
type Fence func(context.Context) (context.Context, context.CancelFunc, bool)

// API is a built Kubernetes API server.
type API struct {
	Handler http.Handler
	// TLS has the server's loopback certificate, and honours the user's TLS flags.
	TLS func(*tls.ClientHelloInfo) (*tls.Config, error)
	// LoopbackName is the TLS server name under which the API server calls itself.
	LoopbackName string
}

// Front is the port.
type Front struct {
	Routes Routes
	Fence  Fence
	// Vet may keep a request from the API: for good, or with an error that passes.
	Vet func(*http.Request) (refused bool, err error)
	Log *log.Logger

	server *http.Server
	api    atomic.Pointer[API]
	open   atomic.Bool
}

// Listen serves on addr until Close, and reports a failure to do so through fail.
func (f *Front) Listen(addr string, cert tls.Certificate, fail func(error)) error {
	f.server = &http.Server{
		Handler:           f,
		ConnContext:       f.Routes.ConnContext,
		ErrorLog:          f.Log,
		MaxHeaderBytes:    1 << 20,
		ReadHeaderTimeout: 32 * time.Second,
		IdleTimeout:       90 * time.Second,
		// Near kube-apiserver's own sizes, which keep an idle connection small.
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: 100, MaxReadFrameSize: 256 << 10, MaxReceiveBufferPerStream: 256 << 10, MaxReceiveBufferPerConnection: 4<<20 - 1,
		},
		TLSConfig: &tls.Config{
			MinVersion:   tls.VersionTLS12,
			Certificates: []tls.Certificate{cert},
			// Each side of the port verifies a client's certificate against its own authority.
			ClientAuth: tls.RequestClientCert,
			GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				if api := f.api.Load(); api != nil {
					return api.TLS(hello)
				}
				return nil, nil
			},
		},
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("opening the API port: %w", err)
	}
	go func() {
		if err := f.server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			fail(fmt.Errorf("serving the API port: %w", err))
		}
	}()
	return nil
}

// Close lets replies that are on their way finish, briefly, and drops every connection.
func (f *Front) Close(ctx context.Context) error {
	if f.server == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	_ = f.server.Shutdown(ctx) // whatever is still open is closed next
	return f.server.Close()
}

// Attach lets the API server reach itself, which it must in order to start.
func (f *Front) Attach(api API) { f.api.Store(&api) }

// SetOpen says whether everyone else reaches the API server too. Until it is ready it would
// answer some requests wrongly, as forbidden or not found.
func (f *Front) SetOpen(open bool) { f.open.Store(open) }

// IsOpen reports whether the API is being served.
func (f *Front) IsOpen() bool { return f.open.Load() }

func (f *Front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api := f.api.Load()
	switch {
	case f.Routes.Owns(r):
		f.Routes.ServeHTTP(w, r)
	case api == nil || !f.open.Load() && r.TLS.ServerName != api.LoopbackName:
		unavailable(w, "this server's API is starting, stopping or waiting for quorum; see `skerry status`")
	case r.TLS.ServerName == pki.ControllersHost:
		ctx, cancel, held := f.Fence(r.Context())
		if !held {
			unavailable(w, "this server does not hold the cluster lease")
			return
		}
		defer cancel()
		api.Handler.ServeHTTP(w, r.WithContext(ctx))
	default:
		switch refused, err := f.Vet(r); {
		case refused:
			fail(w, http.StatusUnauthorized, "Unauthorized", err.Error())
		case err != nil:
			unavailable(w, "this server cannot check the caller: "+err.Error())
		default:
			api.Handler.ServeHTTP(w, r)
		}
	}
}

// unavailable has Kubernetes' clients retry.
func unavailable(w http.ResponseWriter, message string) {
	w.Header().Set("Retry-After", "1")
	fail(w, http.StatusServiceUnavailable, "ServiceUnavailable", message)
}

// fail answers as Kubernetes would, so that its clients show the message.
func fail(w http.ResponseWriter, code int, reason, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":%q,"code":%d,"message":%q}`+"\n", reason, code, message)
}
