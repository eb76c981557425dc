package join

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"sync"
	"time"

	"skerry"
)

// A server is a release of one binary, its own, in the layout that install.sh reads.

const (
	pathInstall = "/install.sh"
	pathRelease = prefix + "release/"
	binaryName  = "skerry-linux-" + runtime.GOARCH
	// running is this version even after an upgrade has replaced the file.
	running = "/proc/self/exe"
)

// PinOf names a certificate's key as curl's --pinnedpubkey does.
func PinOf(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return "sha256//" + base64.StdEncoding.EncodeToString(sum[:])
}

// Pin returns that of the server's key, once it has shown itself to be the cluster's.
func (c Client) Pin(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodGet, pathPing, nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	return PinOf(response.TLS.PeerCertificates[0]), nil
}

// ServeRelease adds the routes with which a machine installs from this server, which has this certificate.
func (h *Handler) ServeRelease(cert *x509.Certificate) {
	sum := sync.OnceValues(func() ([]byte, error) {
		hash := sha256.New()
		f, err := os.Open(running)
		if err == nil {
			defer f.Close()
			_, err = io.Copy(hash, f)
		}
		return hash.Sum(nil), err
	})
	h.mux.HandleFunc("GET "+pathInstall, text([]byte(skerry.InstallScript(PinOf(cert)))))
	h.mux.HandleFunc("GET "+pathRelease+"sha256sums.txt", h.forNodes(func(w http.ResponseWriter, r *http.Request, _ Caller) {
		if sum, err := sum(); err != nil {
			reply(w, struct{}{}, err)
		} else {
			text(fmt.Appendf(nil, "%x  %s\n", sum, binaryName))(w, r)
		}
	}))
	h.mux.HandleFunc("GET "+pathRelease+binaryName, h.forNodes(func(w http.ResponseWriter, r *http.Request, _ Caller) {
		f, err := os.Open(running)
		if err != nil {
			reply(w, struct{}{}, err)
			return
		}
		defer f.Close()
		http.ServeContent(w, r, binaryName, time.Time{}, f)
	}))
}
