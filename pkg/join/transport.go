package join

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	neturl "net/url"
	"time"

	"skerry/pkg/etcd"
	"skerry/pkg/pki"
)

const (
	dialTimeout = 3 * time.Second
	callTimeout = 30 * time.Second
)

// verifying trusts only skerry servers of the given authority, and presents cert if there is one.
func verifying(ca *x509.Certificate, cert *tls.Certificate, now func() time.Time) *tls.Config {
	cfg := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, // VerifyConnection does it, without the host name
		VerifyConnection: func(state tls.ConnectionState) error {
			if err := pki.VerifyServer(state.PeerCertificates, ca, x509.ExtKeyUsageServerAuth, now()); err != nil {
				return refuseStranger("what answers there is not a server of this cluster (%v); a load balancer must pass TLS through", err)
			}
			return nil
		},
	}
	if cert != nil {
		// The port lists Kubernetes' authorities as acceptable, and this is from none of them.
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert, nil }
	}
	return cfg
}

// newHTTPClient uses no proxy and follows no redirect, so a request goes only where it was aimed.
func newHTTPClient(cfg *tls.Config) *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			TLSClientConfig:       cfg,
			DialContext:           (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSHandshakeTimeout:   10 * time.Second,
			ResponseHeaderTimeout: callTimeout,
			DisableKeepAlives:     true,
		},
	}
}

func newRequest(ctx context.Context, method, url string, body any) (*http.Request, error) {
	if body == nil {
		return http.NewRequestWithContext(ctx, method, url, nil)
	}
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return http.NewRequestWithContext(ctx, method, url, bytes.NewReader(data))
}

func (c Client) send(ctx context.Context, method, path string, body any) (*http.Response, error) {
	request, err := newRequest(ctx, method, c.url+path, body)
	if err != nil {
		return nil, err
	}
	if c.password != "" {
		request.SetBasicAuth(c.user, c.password)
	}
	response, err := c.http.Do(request)
	if wrapper, ok := errors.AsType[*neturl.Error](err); ok {
		err = wrapper.Err
	}
	if IsStranger(err) {
		return nil, refuseStranger("%s: %v", c.url, err)
	}
	return response, err
}

func notSkerry(url string) error {
	return refuseStranger("what answers at %s is not a skerry server; check the host and port in --server", url)
}

// readBody returns the body of a successful reply, and turns any other into its error.
func readBody(url string, response *http.Response) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxBody+1))
	switch {
	case err != nil:
		return nil, err
	case len(body) > MaxBody:
		return nil, notSkerry(url)
	case response.StatusCode == http.StatusOK:
		return body, nil
	}
	var f failure
	ours := json.Unmarshal(body, &f) == nil && f.Error != ""
	switch code := response.StatusCode; {
	case !ours && (code >= http.StatusInternalServerError || code == http.StatusTooManyRequests):
		return nil, fmt.Errorf("it answers %d %s", code, http.StatusText(code))
	case !ours:
		return nil, notSkerry(url)
	case code == http.StatusUnauthorized:
		return nil, &Refusal{Reason: fmt.Sprintf("the server at %s says that the token's password is wrong; copy server/token from its data directory", url), wrongPassword: true}
	case code == http.StatusGone:
		return nil, etcd.ErrNoSuchMember
	case code == http.StatusServiceUnavailable || code == http.StatusTooManyRequests:
		return nil, errors.New(f.Error)
	default:
		return nil, &Refusal{Reason: f.Error}
	}
}

func readJSON[T any](url string, response *http.Response, out *T) error {
	body, err := readBody(url, response)
	if err == nil && json.Unmarshal(body, out) != nil {
		return notSkerry(url)
	}
	return err
}
