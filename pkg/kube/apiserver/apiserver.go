// Package apiserver runs upstream's kube-apiserver inside the core, behind skerry's port.
package apiserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/flagz"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"skerry/pkg/front"
	"skerry/pkg/kube/upstream"
	"skerry/pkg/logging"
)

// Server is the API server. It can be started once in a process.
type Server struct {
	loopback *rest.Config
	authn    atomic.Pointer[authenticator.Request]
	ready    bool
	stop     context.CancelFunc
	ended    chan struct{}
}

// built is an API server that has not been run.
type built struct {
	run     func(context.Context) error
	generic *genericserver.GenericAPIServer
	authn   authenticator.Request
	err     error
}

// Start returns when the API server is ready. Upstream exits the process if it is cancelled while
// it starts, so one that is interrupted is left as it is, for the process to end.
func (s *Server) Start(ctx context.Context, c Config, port *front.Front, logs *logging.Stream, fail func(error)) error {
	etcdClientLogger = logs.Zap("apiserver")
	var life context.Context
	life, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	building := make(chan built, 1)
	go func() { building <- build(life, c) }()
	var b built
	select {
	case b = <-building:
	case <-ctx.Done():
		b.err = context.Cause(ctx)
	}
	if b.err == nil {
		b.err = attach(life, b.generic, port)
	}
	if b.err != nil {
		return fmt.Errorf("starting the API server: %w", b.err)
	}

	s.loopback, s.ended = b.generic.LoopbackClientConfig, make(chan struct{})
	s.authn.Store(&b.authn)
	go func() {
		defer close(s.ended)
		if err := b.run(life); life.Err() == nil {
			fail(fmt.Errorf("the API server ended: %w", err))
		}
	}()
	err := awaitReady(ctx, s.loopback)
	s.ready = err == nil
	return err
}

func build(ctx context.Context, c Config) built {
	opts, err := complete(ctx, c)
	if err != nil {
		return built{err: err}
	}
	cfg, err := app.NewConfig(opts)
	if err != nil {
		return built{err: err}
	}
	completed, err := cfg.Complete()
	if err != nil {
		return built{err: err}
	}
	chain, err := app.CreateServerChain(completed)
	if err != nil {
		return built{err: err}
	}
	prepared, err := chain.PrepareRun()
	return built{run: prepared.Run, generic: chain.GenericAPIServer, authn: cfg.KubeAPIs.ControlPlane.Generic.Authentication.Authenticator, err: err}
}

func complete(ctx context.Context, c Config) (options.CompletedOptions, error) {
	if c.Bundle.Settings.SecretsEncryption {
		if err := writeEncryptionConfig(c.Files.Dir.EncryptionConfig(), c.Bundle.EncryptionKeys); err != nil {
			return options.CompletedOptions{}, err
		}
	}
	opts := options.NewServerRunOptions()
	flags := opts.Flags()
	opts.Flagz = flagz.NamedFlagSetsReader{FlagSets: flags}
	if err := upstream.SetFlags(flags, c.policy(), c.Args); err != nil {
		return options.CompletedOptions{}, err
	}
	if err := upstream.Activate(opts.GenericServerRunOptions.ComponentGlobalsRegistry); err != nil {
		return options.CompletedOptions{}, err
	}
	logging.SetVerbosity(uint32(opts.Logs.Verbosity))
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	opts.SecureServing.Listener = &idleListener{addr: net.TCPAddrFromAddrPort(c.Local), closed: make(chan struct{})}

	completed, err := opts.Complete(ctx)
	if err != nil {
		return completed, err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return completed, err
	}
	completed.InformerName, err = cache.NewInformerName("kube-apiserver")
	return completed, err
}

// attach gives the port the server's handler, and the TLS that its own listener would have had.
func attach(ctx context.Context, generic *genericserver.GenericAPIServer, port *front.Front) error {
	info := generic.SecureServingInfo
	certs := dynamiccertificates.NewDynamicServingCertificateController(&tls.Config{
		MinVersion:       max(tls.VersionTLS12, info.MinTLSVersion),
		CipherSuites:     info.CipherSuites,
		CurvePreferences: info.CurvePreferences,
		NextProtos:       []string{"h2", "http/1.1"},
		ClientAuth:       tls.RequestClientCert,
	}, info.ClientCA, info.Cert, info.SNICerts, nil)
	info.ClientCA.AddListener(certs)
	info.Cert.AddListener(certs)
	for _, cert := range info.SNICerts {
		cert.AddListener(certs)
	}
	if err := certs.RunOnce(); err != nil {
		return err
	}
	go certs.Run(1, ctx.Done())
	port.Attach(front.API{Handler: generic.Handler, TLS: certs.GetConfigForClient, LoopbackName: genericserver.LoopbackClientServerNameOverride})
	return nil
}

func awaitReady(ctx context.Context, loopback *rest.Config) error {
	client, err := kubernetes.NewForConfig(loopback)
	if err != nil {
		return err
	}
	var last error
	err = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
		if ctx.Err() == nil {
			last = err
		}
		return err == nil, nil
	})
	return errors.Join(err, last)
}

// Stop ends the watches, takes this server out of the kubernetes Service, and waits for requests.
func (s *Server) Stop(ctx context.Context) error {
	if !s.ready {
		return nil
	}
	s.stop()
	select {
	case <-s.ended:
		return nil
	case <-ctx.Done():
		return errors.New("it is waiting for etcd or for a request")
	}
}

// Loopback is the config of a client that may do anything. It is valid after Start.
func (s *Server) Loopback() *rest.Config { return rest.CopyConfig(s.loopback) }

// Authenticates reports whether Kubernetes knows who made the request.
func (s *Server) Authenticates(r *http.Request) bool {
	authn := s.authn.Load()
	if authn == nil {
		return false
	}
	// Authenticators remove the headers that they use.
	response, ok, err := (*authn).AuthenticateRequest(r.Clone(r.Context()))
	return err == nil && ok && response.User.GetName() != user.Anonymous
}

// idleListener tells the API server the shared port's address, and never gives it a connection.
// With no listener at all, its Run would not return.
type idleListener struct {
	addr   net.Addr
	closed chan struct{}
	once   sync.Once
}

func (l *idleListener) Accept() (net.Conn, error) {
	<-l.closed
	return nil, net.ErrClosed
}

func (l *idleListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *idleListener) Addr() net.Addr { return l.addr }
